"""Wall-clock seconds of Synergy on the large tasks, with one worker and with two."""

from threadpoolctl import threadpool_limits

from benchmarks.accuracy.real_tasks import SETS, make_trial, ours
from benchmarks.report import print_header, print_row, seconds


def total_seconds(trials, n_jobs):
    def fit_all(trials):
        for trial in trials:
            X_priv = trial.X_priv if len(trial.y) > len(trial.labeled().y) else None
            ours("Synergy", trial, n_jobs=n_jobs).fit(trial.X, trial.y, X_priv=X_priv)

    fit_all(trials[:1])  # starts the workers
    return seconds(lambda: fit_all(trials))


if __name__ == "__main__":
    threadpool_limits(1)
    tasks, n_labels = SETS["large"]
    whole = [make_trial(name, 0, n_labels) for name in tasks]
    print_header("given", "one core, s", "two cores, s", "speed-up")
    for given, trials in [("`X` alone", [trial.labeled() for trial in whole]), ("all", whole)]:
        one, two = (total_seconds(trials, n_jobs) for n_jobs in (1, 2))
        print_row(given, f"{one:.0f}", f"{two:.0f}", f"{one / two:.2f}")
