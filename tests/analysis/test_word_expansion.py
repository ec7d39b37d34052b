"""Word expansion as specified in the Bash manual. In expected values, `?` is an unknown part."""

import pytest

from harnessd.model.values import UNKNOWN

EXPANSIONS = {
    r"""show a\ b 'c d'"e" "" \" "\a\$" """: ["a b", "c de", "", '"', "\\a$"],
    r"show $'a\tb\x41\u00e9\'' $'a\0b' $ a$": ["a\tbAé'", "a", "$", "a$"],
    "show x{a,b{1,2}} {08..10} {c..a} {a} {} '{a,b}' {a,'b c'}": [
        *["xa", "xb1", "xb2", "08", "09", "10", "c", "b", "a", "{a}", "{}", "{a,b}", "a", "b c"],
    ],
    "v='{a,b}'; show $v": ["{a,b}"],
    """v=' a  b '; e=; show $v "$v" x${v}y $e "$e" """: [
        "a",
        "b",
        " a  b ",
        "x",
        "a",
        "b",
        "y",
        "",
    ],
    """set -- 'a b' c; show "$@" "$*" $* "x$@y" $# "$3" """: [
        "a b",
        "c",
        "a b c",
        "a",
        "b",
        "c",
        "xa b",
        "cy",
        "2",
        "",
    ],
    """set --; a=(); show "$@" "${a[@]}" z""": ["z"],
    """a=(x 'y z' w); show "${a[@]:1}" ${#a[@]} "${a[*]}" "${a[@]/y/q}" """: [
        "y z",
        "w",
        "3",
        "x y z w",
        "x",
        "q z",
        "w",
    ],
    "p=a/b.tar.gz; show ${p#*.} ${p##*.} ${p%.*} ${p%%.*} ${#p}": [
        "tar.gz",
        "gz",
        "a/b.tar",
        "a/b",
        "10",
    ],
    "p=abab; show ${p/a/X} ${p//[a]/X} ${p/#a/X} ${p/%b/X} ${p/b*/X}": [
        "Xbab",
        "XbXb",
        "Xbab",
        "abaX",
        "aX",
    ],
    "p=abcd; show ${p:1} ${p:1:2} ${p: -1} ${p:0:-1} ${p^} ${p^^}": [
        "bcd",
        "bc",
        "d",
        "abc",
        "Abcd",
        "ABCD",
    ],
    """p='a*b'; show "${p#'a*'}" "${p#a*}" """: ["b", "*b"],
    """e=; unset u; show "${e:-a}" "${e-a}" "${u-a}" "${e:+a}" "${e+a}" ${u:-a b}""": [
        "a",
        "",
        "a",
        "",
        "a",
        "a",
        "b",
    ],
    """HOME=/h; v=~/a:~/b; show ~ ~/a '~' a~ --x=~/a "$v" """: [
        "/h",
        "/h/a",
        "~",
        "a~",
        "--x=~/a",
        "/h/a:/h/b",
    ],
    "show src/*.py s*/ '*'.md none* src/[!ai]*.py": [
        *["src/app.py", "src/util.py", "scripts/", "sql/", "src/", "*.md", "none*", "src/util.py"],
    ],
    "shopt -s nullglob; show none* a": ["a"],
    """show "$(printf 'a b\\n\\n')" $(echo a b) `echo c`""": ["a b", "a", "b", "c"],
    "show $INHERITED a$((1 + 1))b $INHERITED/*": ["?", "a?b", "?/*"],
    "IFS=, read -r a b <<< 'x,y,z'; v='p,q r'; show $a $b $v": ["x", "y,z", "p,q", "r"],
}


@pytest.mark.parametrize("command", EXPANSIONS)
def test_word_expansion_produces_expected_argv(sample, command):
    (argv,) = [
        step.argv for step in sample.analyze_request(command).steps if step.argv[:1] == ("show",)
    ]
    assert [argument.replace(UNKNOWN, "?") for argument in argv[1:]] == EXPANSIONS[command]
