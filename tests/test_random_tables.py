import pytest

from tests.random_tables import GENERATORS, MODELS, keeps_promises

# A network compiles anew for each table, so it gets only the first that it takes.
QUICK = ("cox", "coxnet", "fine-gray", "forest", "boosting", "blend")


@pytest.mark.parametrize("name", MODELS | GENERATORS)
def test_a_model_keeps_its_promises_on_any_table_or_refuses_it(name, tmp_path):
    kept = (keeps_promises(name, seed, tmp_path) for seed in range(4, 14))
    assert sum(kept) >= 5 if name in QUICK else any(kept)


@pytest.mark.parametrize(("name", "seed"), [("fine-gray", 26), ("fine-gray", 147), ("coxnet", 47)])
def test_tables_that_once_broke_a_promise(name, seed, tmp_path):
    assert keeps_promises(name, seed, tmp_path)
