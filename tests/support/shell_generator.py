"""Generate random shell text from a seed. The text is only parsed, never executed."""

import random

PLAIN_WORDS = [
    "a",
    "-rf",
    "x=1",
    "$v",
    "*.py",
    "{a,b}",
    "~/d",
    "é",
    "a#b",
    "1",
    "{}",
    "==",
    "=~",
    "]]",
    "done",
    "in",
    "%",
    "'a b'",
    '"a $v"',
    "'a'\"b\"'c'",
    "''",
    "a\\ b",
    "\\;",
    '"it\'s"',
    "'#'",
    '"a\nb"',
    '"\\""',
    "'a;b|c'",
    "\\)",
]
EXPANSION_WORDS = [
    "${v}",
    "${v%.*}",
    "${#v}",
    '"${v:-a b}"',
    "$((1 + (2 << 1)))",
    "$((10#$n))",
    "$'a\\'b'",
    "'$(rm a)'",
]
COMMAND_NAMES = ["rm", "echo", "git", "./x", "r\\\nm", "'rm'", "$v", "ifx", "[", "export"]
REDIRECTS = [">f", "> f", ">>f", "2>&1", "<f", "&>f", "2> 'a b'", ">|f", ">&2", "3<>f", ">&-"]
SEPARATORS = ["; ", "\n", " & ", "\n\n", " # it's ) `\n", ";\n"]


class ShellGenerator:
    """Generates valid shell text. `is_plain` omits substitutions, heredocs, `case` and tests."""

    def __init__(self, seed, is_plain):
        self.random = random.Random(seed)
        self.is_plain = is_plain

    def choose_item(self, choices):
        return self.random.choice(choices)

    def generate_items(self, factory, max_count, min_count=0):
        """Return the results of between `min_count` and `max_count` calls of `factory`."""
        return [factory() for _ in range(self.random.randint(min_count, max_count))]

    def generate_word(self, depth):
        if self.is_plain or self.random.random() < 0.7:
            return self.choose_item(PLAIN_WORDS)
        if not depth or self.random.random() < 0.5:
            return self.choose_item([*EXPANSION_WORDS, "`rm a`", '"`a; b`"'])
        templates = [
            "$( %s)",
            '"$( %s)"',
            "'b'$( %s)'d'",
            "${v:-$( %s)}",
            "<( %s)",
            "$(( $( %s) + 1 ))",
        ]
        return self.choose_item(templates) % self.generate_command_list(depth - 1)

    def generate_simple_command(self, depth):
        name = self.choose_item(COMMAND_NAMES)
        if name == "export":
            return f"export v={self.generate_word(depth)} w"
        words = self.generate_items(lambda: self.generate_word(depth), 3)
        for redirect in self.generate_items(
            lambda: self.choose_item(REDIRECTS + ([] if self.is_plain else ["<<< w"])), 2
        ):
            words.insert(self.random.randint(0, len(words)), redirect)
        prefix = self.generate_items(lambda: "v=" + self.generate_word(depth), 1)
        return self.choose_item([" ", " ", " \\\n "]).join([*prefix, name, *words])

    def generate_command(self, depth):
        if not depth or self.random.random() < 0.7:
            return self.generate_simple_command(depth)
        templates = [
            "( %s)",
            "{ %s}",
            "if %sthen %sfi",
            "if %sthen %selif %sthen %selif %sthen %selse %sfi",
        ]
        templates += [
            "while %sdo %sdone",
            "until %sdo %sdone",
            "for v in a 'b c'; do %sdone",
            "for v\ndo %sdone",
        ]
        if not self.is_plain:
            templates += [
                "case $v in\na|b) %s;; (*) %sesac",
                "case v in a) ;& b) %s;; esac",
                "for ((i=0;i<2;i++)); do %sdone",
            ]
            templates += ["[[ -f a && ( $v =~ ^(a|b)$ || $( %s) < b ) ]]", "(( v > $( %s) ))"]
        template = self.choose_item(templates)
        text = template % tuple(
            self.generate_command_list(depth - 1) for _ in range(template.count("%s"))
        )
        return " ".join([text, *self.generate_items(lambda: self.choose_item(REDIRECTS), 1)])

    def generate_pipeline(self, depth):
        commands = self.generate_items(
            lambda: self.generate_command(depth), self.choose_item([1, 1, 3]), 1
        )
        return self.choose_item([""] * 8 + ["! ", "time "]) + self.choose_item(
            [" | ", " |\n", " |& "]
        ).join(commands)

    def generate_statement(self, depth):
        random_value = self.random.random()
        if depth and random_value < 0.05:
            return self.choose_item(
                ["f() { %s}\n", "function f { %s}\n", "f ()\n( %s)\n"]
            ) % self.generate_command_list(depth - 1)
        if not self.is_plain and random_value < 0.15:
            opener = self.choose_item(["<<E", "<<'E'", '<<-"E"', "<<\\E"])
            line_suffix = self.choose_item(["", "; rm b", " | rm b", " && rm b", " >f"])
            return f"cat {opener}{line_suffix}\nit's ) $(rm a) `rm c` $v\n E\nE\n"
        pipelines = self.generate_items(
            lambda: self.generate_pipeline(depth), self.choose_item([1, 1, 3]), 1
        )
        return self.choose_item([" && ", " || ", " &&\n"]).join(pipelines) + self.choose_item(
            SEPARATORS
        )

    def generate_command_list(self, depth=2):
        return "".join(self.generate_items(lambda: self.generate_statement(depth), 2, 1))


def generate_script(seed, is_plain=False):
    return ShellGenerator(seed, is_plain).generate_command_list()


MUTATION_FRAGMENTS = [
    *"'\"`\\$(){}[]<>|&;#\n\t !*~=",
    "$(",
    "${",
    "$((",
    "<<",
    "<<E",
    "\nE\n",
    ";;",
    "\\\n",
    " esac ",
    " do ",
    "\ue000",
]


def mutate_script(text, seed):
    """Return `text` with up to three random insertions, deletions or duplications."""
    random_source = random.Random(seed)
    for _ in range(random_source.randint(1, 3)):
        start = random_source.randint(0, len(text))
        end = start + random_source.choice([0, 0, 1, 5])
        text = (
            text[:start]
            + random_source.choice(
                [random_source.choice(MUTATION_FRAGMENTS), "", text[start:end] * 2]
            )
            + text[end:]
        )
    return text
