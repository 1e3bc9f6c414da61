"""Finds the files and programs that a simple shell script uses. Any other raises Unknown."""

from __future__ import annotations

import dataclasses
import itertools
import re
import shlex
from collections.abc import Iterator

from .lookup import Unknown

_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
_CASE_PATTERN = re.compile(r"(?:\bcase\s.*?\sin\b|;;)\s*(?!\s|esac\b)\(?[^()\n]+\)")
_CONDITION = re.compile(r"\[\[\s(.*?)\s\]\]")
# These are indirect variables, other substitutions, here-documents, another PATH and wildcards.
_BEYOND_SIMPLE = re.compile(r"\$\{!|\$\(|<[<(]|\bPATH=|/\S*[*?]")
_PREFIX = re.compile(r"if|then|elif|else|while|until|do|exec|[{!]|\w+\+?=.*", re.DOTALL)
# What these do follows from their arguments and the variables.
_READS_NOTHING = re.compile(
    r"fi|done|esac|for|[}:]|true|false|exit|break|continue|shift|set|unset|export|echo|printf"
    r"|basename|dirname|expr|tr|touch|sleep"
)
_FILE_TEST = re.compile(r"-([a-hkprstuwxGLNOS]|nt|ot|ef)")


@dataclasses.dataclass
class Reads:
    files: list[str] = dataclasses.field(default_factory=list)
    sourced: list[str] = dataclasses.field(default_factory=list)
    tested: list[str] = dataclasses.field(default_factory=list)  # Their kind counts.
    programs: list[str] = dataclasses.field(default_factory=list)


def reads_of(name: str, text: str) -> Reads:
    reads = Reads()
    try:
        for words in _commands_in(text):
            _add_command(reads, words)
    except ValueError as error:
        raise Unknown(f"the compiler {name} is a script that cannot be followed: {error}") from None
    return reads


def _commands_in(text: str) -> Iterator[list[str]]:
    text = re.sub(r"(?m)(^|\s)#.*", "", text.replace("\\\n", ""))
    while found := _SUBSTITUTION.search(text):
        text = f"{text[: found.start()]}$_{text[found.end() :]}\n{found[1] or found[2] or ''}"
    text = _CONDITION.sub(lambda found: "test " + re.sub(r"[&|()<>]", " ", found[1]), text)
    text = _CASE_PATTERN.sub(" ; ", text).replace("\n", " ;\n")
    if found := _BEYOND_SIMPLE.search(text):
        raise ValueError(f"it uses {found[0]}")
    tokens = shlex.shlex(text, posix=True, punctuation_chars=True)
    tokens.whitespace_split, tokens.commenters = True, ""
    for is_between, words in itertools.groupby(
        tokens, lambda word: word.strip(";&|()") == "" != word
    ):
        if not is_between:
            yield [*words]


def _add_command(reads: Reads, words: list[str]) -> None:
    if any("<" in word and not word.strip("<>&|;()") and word != "<" for word in words):
        raise ValueError("it has an unusual redirection")
    reads.files += [_fixed(after) for word, after in itertools.pairwise(words) if word == "<"]
    program, *arguments = [*itertools.dropwhile(_PREFIX.fullmatch, words)] or [":"]
    if program in ("test", "["):
        for test, path in itertools.pairwise(arguments):
            if test in ("-e", "-f", "-d"):
                reads.tested.append(_fixed(path))
            elif _FILE_TEST.fullmatch(test):
                raise ValueError(f"it tests a file with {test}")
    elif program == "cat":
        reads.files += map(_fixed, arguments)
    elif program in (".", "source"):
        reads.sourced += map(_fixed, arguments[:1])
    elif not _READS_NOTHING.fullmatch(program):
        if not re.fullmatch(r"[\w./+ -]+", program):
            raise ValueError("a variable names a program")
        reads.programs.append(program)


def _fixed(path: str) -> str:
    if not re.fullmatch(r"/[^$]+", path):
        raise ValueError("it reads a file that has no fixed path")
    return path
