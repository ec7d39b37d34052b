import importlib
import pkgutil
import sys

import benchmarks


def main(selected_names):
    names = [
        module.name
        for module in pkgutil.iter_modules(benchmarks.__path__)
        if module.name not in ("__main__", "timing")
    ]
    if unknown_names := set(selected_names) - set(names):
        unknown_list = ", ".join(sorted(unknown_names))
        return f"No benchmark is called {unknown_list}. Choose from: {', '.join(names)}."
    exceeded_names = []
    for name in selected_names or names:
        print(name)
        for figure in importlib.import_module(f"{benchmarks.__name__}.{name}").run_benchmark():
            limit = (
                ""
                if figure.limit is None
                else f"  ({'OVER' if figure.exceeds_limit else 'limit'} {figure.limit:g})"
            )
            print(f"  {figure.name:58} {figure.value:10.2f} {figure.unit}{limit}", flush=True)
            exceeded_names += [figure.name] if figure.exceeds_limit else []
    return f"Over the limit: {'; '.join(exceeded_names)}" if exceeded_names else None


sys.exit(main(sys.argv[1:]))
