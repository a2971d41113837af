"""Telling from a command's output whether it ran any test, and whether it lacked a package."""

import re

_SOME = (
    r"\b[1-9]\d* (passed|failed)\b.* in [\d.]+s",  # pytest
    r"^Ran [1-9]\d* tests? ",  # unittest, bun
    r"\bTests:? +(\d+ \w+(,| \|) )*[1-9]\d* (passed|failed)",  # jest, vitest
    r"\b[1-9]\d* (passing|failing)\b",  # mocha
    r"^[#ℹ] (pass|fail) +[1-9]",  # node --test, tape
    r"^\s*[1-9]\d* tests? (passed|failed)",  # ava
    r"^test result: \w+\. ([1-9]\d* passed|0 passed; [1-9])",  # cargo
    r"^ok\s+\S+\s+(?!.*no tests to run)(\(cached\)|[\d.]+s)|^--- FAIL: ",  # go
    r"\bTests run: [1-9]|\b[1-9]\d* tests completed",  # maven, gradle
)
_NONE = (
    r"\bno tests ran in ",  # pytest
    r"^(=+ )?\d+ (skipped|deselected)(, \d+ (deselected|warnings?))* in ",  # pytest
    r"^Ran 0 tests ",  # unittest
    r"\bNo test(s| files) found",  # jest, vitest, mocha
    r"\b0 passing\b",  # mocha
    r"^[#ℹ] pass +0$",  # node --test, tape
    r"^test result: ok\. 0 passed",  # cargo
    r"\[no test files\]|\[no tests to run\]",  # go
    r"\bNo tests to run\b|:test NO-SOURCE",  # maven, gradle
    r"^make: (Nothing to be done for .*|.* is up to date\.)\s*\Z",
)
# The runner could not load the tests that there are, though it may also say that it ran none.
_BROKEN = r"\[(setup|build) failed\]|^ERROR: "
_LACKING = (
    r"\b(ModuleNotFound|Import)Error\b",  # Python
    r"\bfixture '\w+' not found|\basync def functions are not natively supported",  # pytest plugins
    r"\bCannot find (module|package)\b|\bFailed to resolve import\b",  # Node.js, Vite
    r"\[setup failed\]",  # go
)


def ran_tests(output: str) -> bool | None:
    """None if the output does not say, as when the runner is unknown or could not start."""
    if re.search("|".join(_SOME), output, re.MULTILINE):
        return True
    if re.search(_BROKEN, output, re.MULTILINE):
        return None
    return False if re.search("|".join(_NONE), output, re.MULTILINE) else None


def lacks_package(output: str) -> bool:
    """Whether a test failed in a way that installing the dependencies may mend."""
    return bool(re.search("|".join(_LACKING), output))
