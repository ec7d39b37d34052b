import json

import pytest

from tests.support.sandbox import Sandbox

FILES = {
    "long.py": "x = 1\n" * 201,
    "commented.py": '"""' + "Doc.\n" * 300 + '"""\n' + "x = 1\n" * 200,
    "excepted.py": "x = 1\n" * 201,
    ".loc-exceptions": "excepted.py\n",
    "shapes.py": """\ufeffclass A:
    def fine(self, a, b, c):
        if a: pass
        elif b: pass
        elif c: pass
        elif a:
            for _ in b:
                with c: "print(1)"

    def wide(
        self, a, b,
        *c, d,
    ):
        for _ in a:
            while b:
                try:
                    if c:
                        print(d)
                except OSError:
                    pass
""".replace("\n", "\r\n"),
    "script.py": "print(1)\nif __name__ == '__main__':\n    breakpoint()\n",
    "length.js": "function fine() {\n"
    + "  f('}') // {\n\n" * 30
    + "}\nconst long = () => {\n"
    + "  f()\n" * 31
    + "}\n",
    "suite.test.js": "describe('a', () => {\n" + "  it('b', () => {})\n" * 40 + "})\n",
    "view.tsx": """// console.log('no')
const View = ({ a, b, c, d }: P, e: Map<string, number>) => <p>console.log(1)</p>
function wide(a: number,
  b, c, d) {
  if (a) {} else if (b) {} else if (c) {} else if (d) { console.error(a) }
  for (;;) { while (a) { try { if (b) {} } finally {} } }
}
""",
    "nest.ts": """import { UserRepository } from './r'
@Controller('users')
export class Bad { constructor(private readonly users: UserRepository) {} }
@Controller()
export class Good { constructor(private bus: QueryBus) {} \
get(repo: string) { return 'UserRepository' } }
@QueryHandler(Q)
export class Leaky { async execute(): Promise<UserEntity[]> { return [] } }
@QueryHandler(Q)
export class Mapped { execute(): Promise<UserDto> {} private load(): Promise<UserEntity> {} }
export class Email extends ValueObject<string> { /* Object.freeze(this) */ }
export class Name extends ValueObject<string> { constructor() { super(); Object.freeze(this) } }
""",
    "broken.py": "x = 1\ndef (\n",
    "broken.ts": "let a = 1\nfunction ( {\n",
    ".gitignore": "ignored/\n",
    **dict.fromkeys(
        ("node_modules/a/i.js", "dist/i.js", "ignored/i.js", "a.min.js"), "console.log(1)\n"
    ),
}


@pytest.fixture(scope="module")
def project():
    with Sandbox(empty=True) as sandbox:
        sandbox.run_git("init")
        sandbox.write_files(FILES)
        sandbox.state_directory.write_text("")  # a sandbox hides the state directory
        yield sandbox
        sandbox.state_directory.unlink()


def test_lint_rules_report_exactly_the_expected_lines(project):
    process = project.run_cli("lint", "--json")
    result = json.loads(process.stdout)
    assert (process.returncode, result["status"], result["files"]) == (1, "fail", 11)
    assert [
        f"{violations['file']}:{violations['line']} {violations['rule']}"
        for violations in result["violations"]
    ] == [
        "broken.py:2 not-parsed",
        "broken.ts:2 not-parsed",
        "length.js:63 long-function",
        "long.py:201 file-too-long",
        "nest.ts:3 controller-repo",
        "nest.ts:7 query-returns-entity",
        "nest.ts:10 vo-not-frozen",
        "script.py:3 console-log",
        "shapes.py:10 too-many-params",
        "shapes.py:17 deep-nesting",
        "shapes.py:18 console-log",
        "view.tsx:3 too-many-params",
        "view.tsx:5 console-log",
        "view.tsx:6 deep-nesting",
    ]


def test_lint_options_change_limits_and_disable_rules(project):
    process = project.run_cli(
        "lint", "shapes.py", "--max-params", "4", "--max-depth", "4", "--no", "Console-Log"
    )
    assert (process.returncode, process.stdout) == (0, "files: 1, findings: 0\n")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ([".gitignore"], "No file was inspected"),
        (["--dir", "nowhere"], "nowhere does not exist"),
        (["--no", "x"], "no rule x"),
    ],
)
def test_lint_fails_on_no_files_or_invalid_arguments(project, arguments, error):
    process = project.run_cli("lint", *arguments)
    assert process.returncode == 1 and error in process.stderr and process.stderr.count("\n") == 1
