import numpy as np
import pytest

from tinyml import SequenceClassifier, SequenceRegressor

torch = pytest.importorskip("torch")
F = torch.nn.functional
torch.set_num_threads(1)

# Nothing random and nothing held out, so that PyTorch can be given the same batches.
PLAIN = {"shuffle": False, "early_stopping": False, "standardize": False, "random_state": 0}


class Twin(torch.nn.Module):
    """The model that an estimator starts from, trained by PyTorch with its settings."""

    def __init__(self, estimator, X, y, lengths=None):
        super().__init__()
        self.settings = estimator
        start = type(estimator)(**estimator.get_params() | {"max_epochs": 0}).fit(X, y, lengths)
        model, layer = start._model.layers[-1], start.layer_
        self.rnn = getattr(torch.nn, type(layer).__name__)(
            X.shape[2], layer.hidden_size, layer.num_layers, bidirectional=layer.bidirectional
        ).to(getattr(torch, layer.dtype.name))
        self.rnn.load_state_dict({k: torch.tensor(v) for k, v in layer.state_dict().items()})
        self.weight, self.bias = (
            torch.nn.Parameter(torch.tensor(part)) for part in (model.weight, model.bias)
        )

    def forward(self, X, lengths=None):
        x = torch.tensor(X).to(self.bias.dtype).transpose(0, 1)
        if lengths is not None:
            x = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        state = self.rnn(x)[1]
        h = state[0] if isinstance(state, tuple) else state
        return F.linear(
            torch.hstack(list(h[-1 - self.rnn.bidirectional :])), self.weight, self.bias
        )

    def fit(self, X, y, loss_of, lengths=None):
        settings, curve = self.settings, []
        optimiser = torch.optim.AdamW(
            self.parameters(), settings.learning_rate, weight_decay=settings.weight_decay
        )
        starts = range(0, len(X), settings.batch_size)
        cosine = torch.optim.lr_scheduler.CosineAnnealingLR(
            optimiser, settings.max_epochs * len(starts)
        )
        for _ in range(settings.max_epochs):
            curve.append(0)
            for rows in (slice(at, at + settings.batch_size) for at in starts):
                outputs = self(X[rows], None if lengths is None else lengths[rows])
                loss = loss_of(outputs, torch.tensor(y[rows]))
                optimiser.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(self.parameters(), settings.clip_norm)
                optimiser.step()
                cosine.step()
                curve[-1] += loss.item() * len(outputs) / len(X)
        return curve


def pinball(outputs, y):
    return torch.maximum(0.8 * (y - outputs), 0.2 * (outputs - y)).mean()


@pytest.mark.parametrize(
    ("options", "loss_of", "ragged"),
    [
        ({"cell": "lstm"}, F.mse_loss, False),
        ({"cell": "gru", "loss": "absolute", "num_layers": 2}, F.l1_loss, False),
        (
            {"loss": "quantile", "quantile": 0.8, "num_layers": 3, "bidirectional": True},
            pinball,
            True,
        ),
        ({"cell": "gru", "bidirectional": True}, F.cross_entropy, True),
        ({"cell": "lstm", "num_layers": 2}, F.cross_entropy, False),
    ],
)
def test_a_hundred_adamw_steps_follow_pytorchs(options, loss_of, ragged):
    rng = np.random.default_rng(0)
    X, lengths = rng.normal(size=(150, 5, 3)), rng.integers(1, 6, 150) if ragged else None
    classes = loss_of is F.cross_entropy
    y = X[:, 0].argmax(axis=1) if classes else X[:, 0, :2] + X[:, 1, 1:]
    settings = {"batch_size": 41, "max_epochs": 25, "schedule": "cosine", "clip_norm": 0.3}
    kind = SequenceClassifier if classes else SequenceRegressor
    ours = kind(hidden_size=11, learning_rate=0.02, **settings, **PLAIN, **options)
    twin = Twin(ours, X, y, lengths)

    curve = twin.fit(X, y, loss_of, lengths)
    np.testing.assert_allclose(ours.fit(X, y, lengths).loss_curve_, curve, rtol=1e-10)
    for name, weights in ours.layer_.state_dict().items():
        np.testing.assert_allclose(weights, twin.rnn.state_dict()[name], rtol=0, atol=1e-9)
    expected = twin(X, lengths).detach()
    found = ours.predict_proba(X, lengths) if classes else ours.predict(X, lengths)
    np.testing.assert_allclose(found, expected.softmax(1) if classes else expected, atol=1e-9)


def test_it_recalls_a_value_from_50_steps_back_as_well_as_pytorch():
    X = np.random.default_rng(0).normal(size=(1500, 51, 2))
    X[:, :, 1] = np.arange(51) == 0  # Marks the value to keep.
    y = X[:, 0, :1]
    settings = {"max_epochs": 25, "schedule": "cosine", "learning_rate": 0.02}
    ours = SequenceRegressor(hidden_size=16, **settings, **PLAIN)
    twin = Twin(ours, X[:1200], y[:1200])
    twin.fit(X[:1200], y[:1200], F.mse_loss)
    ours.fit(X[:1200], y[:1200])
    error = np.mean((ours.predict(X[1200:]) - y[1200:]) ** 2)
    assert error < 0.002  # A model that forgets scores 1.
    # This training amplifies rounding: the rate's last bits move the error from 0.0005 to 0.0011.
    assert error <= np.mean((twin(X[1200:]).detach().numpy() - y[1200:]) ** 2) + 0.001


def test_it_counts_people_in_a_real_room_as_well_as_pytorch(data_dir):
    path = data_dir / "room-occupancy" / "Occupancy_Estimation.csv"
    table = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(2, 19))
    raw = np.lib.stride_tricks.sliding_window_view(table[:, :-1], 12, axis=0).swapaxes(1, 2)
    y = table[11:, -1].astype(int)
    # Every third stretch of two hours is held out, less the windows that reach into another.
    test = np.arange(len(y)) // 240 % 3 == 1
    inside = np.arange(len(y)) % 240 >= 12
    train = np.random.default_rng(0).permutation(np.flatnonzero(~test & inside))
    test &= inside
    X = (raw - raw[train].mean(axis=(0, 1))) / raw[train].std(axis=(0, 1))

    ours = SequenceClassifier(max_epochs=4, schedule="cosine", **PLAIN)
    twin = Twin(ours, X[train], y[train])
    twin.fit(X[train], y[train], F.cross_entropy)
    theirs = np.mean(twin(X[test]).argmax(1).numpy() == y[test])
    assert ours.fit(X[train], y[train]).score(X[test], y[test]) >= theirs - 0.002
    commonest = np.mean(y[test] == 0)
    defaults = SequenceClassifier(dtype="float32", random_state=0).fit(raw[train], y[train])
    assert defaults.score(raw[test], y[test]) > (1 + commonest) / 2
