from harnessd.shims.forward import __version__


def test_main_with_version_or_completion_request_prints_result(module_sandbox):
    assert module_sandbox.run_cli("--version").stdout == f"harnessd {__version__}\n"
    completion_env = {
        "_HARNESSD_COMPLETE": "complete_bash",
        "COMP_WORDS": "harnessd policy va",
        "COMP_CWORD": "2",
    }
    assert module_sandbox.run_cli(env=completion_env).stdout.split() == ["validate"]
