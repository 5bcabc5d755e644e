"""Train PPO under a launcher or a tracker. Stop or kill it at any time: the same command goes on exactly.

python examples/jobs.py submitit --dir runs/job
python examples/jobs.py hydra --dir runs/sweep --multirun seed=0,1 learning_rate=3e-4,1e-3
python examples/jobs.py optuna --dir runs/study
WANDB_MODE=offline python examples/jobs.py wandb --dir runs/tracked

Each recipe needs only its own library. docs/jobs.md explains them.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import rlframe

TASK = "InvertedPendulum-v5"
Row = dict[str, float]


class Experiment:
    def __init__(self, folder: Path, seed: int, settings: dict[str, float]) -> None:
        self.ppo = rlframe.PPO(TASK, seed, settings=settings)
        self.log = rlframe.Log(folder / "log.csv")

    def iterate(self) -> Row:
        self.ppo.iterate()
        row = {name: self.ppo.progress[-1][name] for name in ("iteration", "env_steps", "mean_return")}
        self.log.write(**row)
        return row


def train(folder: Path, seed: int = 0, report: Callable[[Row], object] = print, **settings: float) -> float:
    """Return the last mean return. A run that is cut short saves, and does not return."""
    with rlframe.Checkpointer(folder, exit_on_stop=True) as checkpoints:
        experiment = checkpoints.load_or_create(Experiment, checkpoints.folder, seed, settings)
        while not experiment.ppo.out_of_budget and not checkpoints.stop_requested:
            report(experiment.iterate())
            checkpoints.save(experiment)
    return experiment.ppo.progress[-1]["mean_return"]


def with_submitit(folder: Path, minutes: float = 60, **options: object) -> float:
    import submitit

    class Job(submitit.helpers.Checkpointable):
        def __call__(self) -> float:
            return train(folder, **options)

    executor = submitit.LocalExecutor(folder / "submitit", max_num_timeout=5)
    executor.update_parameters(timeout_min=minutes, signal_delay_s=60)
    return executor.submit(Job()).result()


def with_hydra(folder: Path, budget: int) -> None:
    import hydra
    from hydra.core.config_store import ConfigStore
    from hydra.core.hydra_config import HydraConfig
    from omegaconf import DictConfig

    name = "${hydra.job.override_dirname}"
    folders = {"run": {"dir": f"{folder}/{name}"}, "sweep": {"dir": str(folder), "subdir": name}}
    ConfigStore.instance().store("config", {"seed": 0, "learning_rate": 1e-3, "hydra": folders})

    @hydra.main(config_name="config", version_base="1.3")
    def job(config: DictConfig) -> float:
        return train(Path(HydraConfig.get().runtime.output_dir), budget=budget, **config)

    job()


def with_optuna(folder: Path, trials: int = 20, **options: object) -> dict[str, float]:
    import optuna

    def new_study() -> optuna.Study:
        return optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))

    def objective(trial: optuna.Trial) -> float:
        learning_rate = trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True)
        return train(folder / f"trial{trial.number}", learning_rate=learning_rate, **options)

    with rlframe.Checkpointer(folder / "study", exit_on_stop=True) as checkpoints:
        study = checkpoints.load_or_create(new_study)
        while len(study.trials) < trials and not checkpoints.stop_requested:
            study.optimize(objective, n_trials=1)
            checkpoints.save(study)
    return study.best_params


def with_wandb(folder: Path, **options: object) -> float:
    import wandb

    with wandb.init(project="rlframe", id=folder.name, resume="allow", dir=folder) as run:
        return train(folder, report=lambda row: run.log(row, step=row["iteration"]), **options)


def main() -> None:
    recipes = {"submitit": with_submitit, "hydra": with_hydra, "optuna": with_optuna, "wandb": with_wandb}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe", choices=recipes)
    parser.add_argument("--dir", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=50_000, help="of each run")
    args, others = parser.parse_known_args()
    if others and args.recipe != "hydra":
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    sys.argv[1:] = others  # Hydra reads its overrides from there.
    if (result := recipes[args.recipe](args.dir.resolve(), budget=args.steps)) is not None:
        print(f"result: {result}")


if __name__ == "__main__":
    main()
