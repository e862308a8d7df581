from experiments import capacity, classifiers


def test_capacity_lowers_training_error_but_not_test_error(tmp_path):
    *curves, tuned = capacity.errors(seed=0)
    for training, test in (curve.T for curve in curves):
        assert training.argmin() == len(training) - 1
        assert test.min() < min(test[0], test[-1])
    assert tuned < 1.5 * capacity.NOISE
    capacity.main(["--samples", "1", "-o", str(tmp_path / "capacity.png")])
    assert (tmp_path / "capacity.png").stat().st_size


def test_every_classifier_is_scored(capsys):
    classifiers.main(["--data", "iris"])
    errors = [float(line.split()[-3].rstrip("%")) for line in capsys.readouterr().out.splitlines()]
    assert len(errors) == 6
    assert errors[0] < 8
    assert max(errors) < 30
