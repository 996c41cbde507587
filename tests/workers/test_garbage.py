import subprocess
import sys

from stateward.cli.serving import _GC_THRESHOLDS

# A run that has been in the cache for a while is a cycle in the oldest generation.
EVICTION = """
import gc, weakref
class Run: ...
gc.freeze()
gc.set_threshold{thresholds}
run = Run()
run.itself, seen = run, weakref.ref(run)
gc.collect()
del run
others = []
while seen() and len(others) < 2_000_000:
    others.append([])
print(len(others))
"""


def objects_until_freed(thresholds):
    program = EVICTION.format(thresholds=thresholds)
    return int(subprocess.check_output([sys.executable, "-c", program]))


def test_a_worker_frees_a_run_that_left_its_cache_about_as_soon_as_python_would():
    assert objects_until_freed(_GC_THRESHOLDS) < 2 * objects_until_freed((700, 10, 10))
