"""PyTorch is too large for CI, so `.ci/soak` runs these."""

import os
import signal

import pytest
from conftest import need_module, until

pytestmark = pytest.mark.soak


@pytest.fixture(autouse=True)
def torch_is_there():
    need_module("torch")


def test_tensors_keep_their_type_layout_and_sharing(lab):
    lab.script("""
        import numpy as np, torch
        def make():
            big = torch.arange(1 << 19, dtype=torch.float32).reshape(512, -1)
            weight = torch.nn.Parameter(torch.ones(3))
            weight.grad = torch.full((3,), 2.0)
            return {
                "big": big, "part": big.T[5:, ::2], "array": big.numpy()[1], "weight": weight,
                "half": torch.ones(3, dtype=torch.bfloat16), "none": torch.zeros(0, 2),
                "sparse": torch.eye(3).to_sparse(), "conjugate": torch.tensor([1j]).conj(),
                "flag": torch.tensor(True), "generator": torch.Generator().manual_seed(5),
            }
        with qoe.run() as rt:
            state = rt.resume("main", make)
            for _ in rt.steps(2):
                tick()
            assert state.pop("generator").initial_seed() == 5
            fresh = make()
            for name, now in state.items():
                assert type(now) is type(fresh[name]) and repr(now) == repr(fresh[name]), name
            state["part"][0, 0] = state["array"][0] = -1
            assert state["big"][0, 5] == state["big"][1, 0] == -1
            assert state["weight"].grad.tolist() == [2, 2, 2]
    """)
    lab.run(at=1).exited(75)
    assert lab.events("checkpoint")[0]["bytes"] < 2.1 * 2**20
    lab.run().exited(0).said("resumed")


TRAINING = """
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset
    torch.manual_seed(0)
    data = TensorDataset(torch.randn(24, 4), torch.randn(24, 1))
    loader = DataLoader(data, batch_size=4, shuffle=True, {options})
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.StepLR(optimiser, 1, 0.5)
    with qoe.run() as rt:
        {saving}
        for epoch in rt.steps(3):
            for index, (x, y) in rt.steps(enumerate(loader)):
                loss = (model(x) - y).square().mean()
                loss.backward()
                if index % 2:
                    optimiser.step()
                    optimiser.zero_grad()
                tick()
            schedule.step()
        print(loss.item(), [it.tolist() for it in model.state_dict().values()])
"""


@pytest.mark.parametrize(
    ("saving", "options"),
    [
        ("rt.keep('m', model), rt.keep('o', optimiser), rt.keep('s', schedule)", "num_workers=2"),
        ("rt.resume('all', lambda: [model, optimiser, schedule])", ""),
        ("", "generator=torch.Generator().manual_seed(3)"),
    ],
)
def test_training_comes_to_the_same_weights(lab, saving, options):
    lab.env["PYTHONWARNINGS"] = "ignore"
    lab.resumes_alike(TRAINING.format(saving=saving, options=options), [[9, 7]])


def test_persistent_workers_are_refused(lab):
    lab.script(TRAINING.format(saving="", options="num_workers=1, persistent_workers=True"))
    lab.run().exited(1).said("persistent_workers")


def test_the_workers_of_a_loader_survive_a_signal_to_the_whole_job(lab):
    lab.script("""
        import os, pathlib, time, torch
        class Slow(torch.utils.data.Dataset):
            def __len__(self):
                return 6
            def __getitem__(self, index):
                while index == 3 and not os.path.exists("signalled"):
                    pathlib.Path("going").touch()
                    time.sleep(0.01)
                return index
        with qoe.run() as rt:
            total = 0
            for batch in rt.steps(torch.utils.data.DataLoader(Slow(), num_workers=1)):
                total += batch.item()
            print(total)
    """)
    process = lab.start()
    until((lab.folder / "going").exists)
    os.killpg(process.pid, signal.SIGTERM)
    (lab.folder / "signalled").touch()
    lab.wait(process).exited(75)
    assert lab.run().exited(0).out == "15\n"
