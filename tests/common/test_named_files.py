import pytest

from pytest_rsibench.common.named_files import named_files


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["sh", "PROJECT/solve.sh"], {"solve.sh"}),
        (["agent", "--config=PROJECT/app/a b.toml"], {"app/a b.toml"}),
        (
            ["sh", "-c", "cat 'PROJECT/app/a b.toml'|sh PROJECT/solve.sh;:"],
            {"app/a b.toml", "solve.sh"},
        ),
        (["sh", "-c", "cd 'PROJECT/app' && python main.py"], {"app/main.py"}),
        (["echo", "solve.sh", "PROJECT/missing.sh", "it's", "x" * 5000], set()),
    ],
)
def test_the_files_that_a_command_names(tmp_path, words, named):
    project = tmp_path / "my project"
    (project / "app").mkdir(parents=True)
    for name in ("solve.sh", "app/a b.toml", "app/main.py"):
        (project / name).touch()
    found = named_files([word.replace("PROJECT", str(project)) for word in words], project)
    inside = {str(path.relative_to(project)) for path in found if path.is_relative_to(project)}
    assert inside == named
