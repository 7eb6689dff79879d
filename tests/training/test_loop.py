import itertools
import threading

import numpy as np
import pytest

from tinyml import Dense, Network
from tinyml.models.training.chain import Chain
from tinyml.models.training.examples import Examples
from tinyml.models.training.loop import train
from tinyml.models.training.schedules import LinearDecay, Schedule
from tinyml.models.training.trainer import Loss, Regularisation, Trainer
from tinyml.runtime.threads import run_parts


def simulated():
    """Fresh rows for ever. The noise's deviation is the first feature's size."""
    rng = np.random.default_rng(0)
    while True:
        x = rng.uniform(-1, 1, (640, 2))
        yield Examples(x, x[:, 1] + x[:, 0] * rng.normal(size=640))


def new_trainer():
    chain = Chain([Dense(2, 16, "relu", random_state=0), Dense(16, 2, random_state=1)])
    return Trainer(chain, Loss("quantile", (0.1, 0.9)), Regularisation())


def test_fresh_batches_teach_known_quantiles_until_the_schedule_ends():
    trainer = new_trainer()
    history = train(trainer, simulated(), LinearDecay(0.02, 1505, warm_up=20), 64)
    assert (trainer.momentum.updates, len(history.epochs)) == (1505, 151)
    found = Network(trainer.chain.layers()).predict([[0.5, 0.2], [-0.8, 0]])
    np.testing.assert_allclose(found, [[-0.44, 0.84], [-1.025, 1.025]], atol=0.06)


def test_a_start_that_no_epoch_beats_is_kept():
    trainer = new_trainer()
    start, epochs = trainer.chain.parameters.copy(), itertools.islice(simulated(), 3)
    assert train(trainer, epochs, Schedule(0.01), 64, stop_early=True, loss_to_beat=0).kept == 0
    assert np.array_equal(trainer.chain.parameters, start)


def test_training_on_another_thread_ends_when_its_caller_is_interrupted():
    started, seen = threading.Event(), []

    def task(part):
        if part == 0:
            started.wait()
            raise KeyboardInterrupt
        started.set()
        train(new_trainer(), simulated(), Schedule(0.01, 10**5), 64, report=seen.append)

    with pytest.raises(KeyboardInterrupt):
        run_parts(task, 2)
    assert len(seen) < 10**4
    # The worker is whole again.
    run_parts(lambda _: train(new_trainer(), simulated(), Schedule(0.01, 2), 64), 2)
