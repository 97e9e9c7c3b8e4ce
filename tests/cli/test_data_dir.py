"""What `llmroute run -f` keeps in its data directory."""

import json

from harness.gateway import route


def test_a_status_that_cannot_be_saved_costs_no_other(serve, primary, tmp_path):
    folder = tmp_path / "data/default"
    names = [f"route-{number}" for number in range(20)]
    for name in names[::2]:
        (folder / f"{name}.status.json").mkdir(parents=True)
    gateway = serve(*(route([primary.spec()], name, mode="Stop") for name in names))
    assert gateway.process.stop() == 0
    assert gateway.process.logs(message="cannot save status")
    for name in names[1::2]:
        assert json.loads((folder / f"{name}.status.json").read_text())["level"] == 4
