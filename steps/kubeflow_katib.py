"""The steps of features/kubeflow_katib.feature."""

from pytest_bdd import given, parsers, then, when

from aiconform.checks.operators.katib_experiment import RandomSearch
from aiconform.checks.operators.kubeflow_user import act_as_profile_user, unless_over_quota
from aiconform.framework.workspace import Workspace
from aiconform.probes.pods import Probes
from aiconform.providers import kubeflow
from aiconform.providers.operators.katib import Katib


@given("Kubeflow's hyperparameter tuner", target_fixture="katib")
def a_tuner(workspace: Workspace) -> Katib:
    return kubeflow.find_tuner(workspace)


@when(parsers.parse("a random search of {trials:d} trials is submitted"), target_fixture="search")
def submit(probes: Probes, katib: Katib, trials: int) -> RandomSearch:
    act_as_profile_user(probes.workspace, katib, "Experiment")
    with unless_over_quota(probes.workspace):
        return RandomSearch(probes, katib, trials).start()


@then("the search succeeds after running that many trials")
def succeeds(search: RandomSearch) -> None:
    with unless_over_quota(search.workspace):
        search.require_trial_count_reached()


@then("all of its trials succeeded")
def trials_succeeded(search: RandomSearch) -> None:
    with unless_over_quota(search.workspace):
        search.require_succeeded_trials()


@then("the trial that it reports as best is the one that printed the highest score")
def best_agrees(search: RandomSearch) -> None:
    search.require_best_trial()
