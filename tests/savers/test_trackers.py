import os

import pytest
from support import run_script


@pytest.mark.heavy
def test_a_wandb_run_is_refused_with_a_recipe_and_still_pickles_for_workers():
    script = """
        import pickle, types, rlframe, wandb

        class Experiment(rlframe.Serializable):
            def __init__(self):
                self.run = wandb.init()

        experiment = Experiment()
        for holder in (experiment, types.SimpleNamespace(run=experiment.run), [wandb.log], [wandb.config]):
            try:
                rlframe.save(holder, "a.rlf")
            except rlframe.SaveError as error:
                print(error)
        pickle.dumps(experiment)
        experiment.run.finish()
    """
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": os.getcwd()}
    errors = run_script(script, env=offline).splitlines()
    assert ['wandb.init(id=..., resume="allow")' in error for error in errors] == [True] * 4
    assert errors[0].startswith("Cannot save Experiment.run")
    assert not os.path.exists("a.rlf")
