import subprocess
import sys

PROGRAM = """
import sys
import stateward, stateward.memory
extras = ["mcp", "jsonschema", "pydantic_ai", "sqlite_vec", "apsw"]
stateward.memory.Memory()
print([name for name in extras if name in sys.modules])
sys.modules.update(dict.fromkeys(extras))
for code in sys.argv[1:]:
    try:
        exec(code)
    except (ImportError, stateward.StatewardError) as error:
        print(str(error).partition("pip install ")[2])
"""


def test_extras_load_only_when_used_and_a_missing_one_is_named():
    uses = [
        "import stateward.mcp",
        "import stateward.models.pydantic_ai",
        "stateward.memory.Memory(embed='openai:m')",
    ]
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, *uses], text=True)
    named = [f"'stateward[{extra}]'" for extra in ("mcp", "pydantic-ai", "vector")]
    assert printed.splitlines() == ["[]", *named]
