"""The pytest plugin, which runs test functions as checks and ends with a report and an exit code."""

import gc
import inspect
import os
import signal
import warnings
from collections.abc import Generator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from types import ModuleType

import pytest

from aliquot.aliases import ALIASES
from aliquot.errors import AliquotError, InputError
from aliquot.model import exit_codes
from aliquot.model.finding import Finding
from aliquot.suite import options, outcomes
from aliquot.suite.causes.grouping import causes_section
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.cluster.shells import Shell
from aliquot.suite.declaration import Check, CheckScope, declared
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.outcomes import CheckEnded, CheckResult, NotApplicable, Outcome
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot.suite.runner import connect, report, summary
from aliquot.suite.runner.bundle import BundleWriter
from aliquot.suite.runner.dispatch import Dispatcher, once_recovered
from aliquot.suite.runner.proof_recording import ProofRecorder
from aliquot.util.deprecation import DeprecatedNameWarning
from aliquot.util.garbage import collect_seldom
from aliquot.util.logs import show_log

pytest_addoption = options.add_options

_FIXTURES = ("cluster", "shell", "node", "result")
_RENAMED = "pytest fixture:"
_EACH_NODE = object()
"""The value of the fixture `node`. Each call of the check gets a NodeUnderTest in its place."""
_CORRECT_THE_CHECK = "Correct the file that declares the check."


def pytest_configure(config: pytest.Config) -> None:
    """Register the plugin, unless pytest was only asked to list something."""
    only_lists = ("collectonly", "help", "markers", "showfixtures", "show_fixtures_per_test")
    if any(config.getoption(name, False) for name in only_lists):
        return
    config.pluginmanager.register(plugin := ConformancePlugin(config), "aliquot-conformance")
    names = {name: name for name in _FIXTURES}
    names |= {key.removeprefix(_RENAMED): new for key, new in ALIASES.items() if key.startswith(_RENAMED)}
    fixtures = ModuleType("aliquot-fixtures")
    for name, current_name in names.items():
        setattr(fixtures, name, _fixture(plugin, name, current_name))
    config.pluginmanager.register(fixtures)


def _fixture(plugin: "ConformancePlugin", name: str, current_name: str) -> object:
    @pytest.fixture(name=name)
    def fixture(request: pytest.FixtureRequest) -> object:
        if name != current_name:
            message = f"The fixture {name} is deprecated. Use {current_name}."
            warnings.warn(message, DeprecatedNameWarning, stacklevel=1)
        # This does not ask pytest, as a released check may have a fixture of its own with the current name.
        return plugin.fixture_value(current_name, request)

    return fixture


class ConformancePlugin:
    """This plugin makes a pytest session one run of the suite against one cluster."""

    _dispatcher: Dispatcher
    _bundles: BundleWriter
    _shell: Shell
    _recorder: ProofRecorder

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._run = report.SuiteRun(config.getoption("cluster"), selection=options.selection(config))
        self._options = options.Options()
        self._cluster: ClusterUnderTest | None = None
        self._report_file: Path | None = None
        self._summary = ""
        self._collected: list[Check] = []

    def fixture_value(self, name: str, request: pytest.FixtureRequest) -> object:
        """Return the value of a fixture.

        `cluster` is the ClusterUnderTest, and `shell` runs a script in a pod or on a node. `result` is the
        CheckResult in which the check leaves its evidence and its outcome. `node` stands in for the node under test.
        """
        if name == "result":
            return self._run.results[request.function.declaration]
        return {"cluster": self._cluster, "shell": self._shell, "node": _EACH_NODE}[name]

    def pytest_sessionstart(self) -> None:
        collect_seldom()
        # Otherwise pytest and Python would search all pods for garbage again on their way out.
        self._config.add_cleanup(gc.freeze)
        if self._config.get_verbosity() > 0:
            stderr = os.fdopen(os.dup(2), "w", buffering=1)  # which pytest does not capture
            show_log(lambda line: stderr.write(f"{line}\n"))
            self._config.add_cleanup(stderr.close)
            self._config.add_cleanup(lambda: show_log(None))
        self._claim_report_file()
        try:
            self._options = options.read_options(self._config)
        except InputError as error:
            self._problem(str(error), "Correct the option.")
        self._run.profile, self._run.opted_in = self._options.profile, self._options.opted_in
        for stopping in (signal.SIGTERM, signal.SIGHUP):  # a cancelled CI job cleans up as after Ctrl-C
            if signal.getsignal(stopping) is signal.SIG_DFL:
                signal.signal(stopping, signal.default_int_handler)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        checks = {item: check for item in items if (check := declared(item))}
        self._collected = list(checks.values())
        for item in items:
            if item not in checks:
                self._problem(f"{item.nodeid} needs @check", _CORRECT_THE_CHECK)
        for pattern in self._options.checks:
            if not any(fnmatchcase(check.id, pattern) for check in checks.values()):
                self._problem(f"--check {pattern}: no check has such an id", "Correct the option.")
        chosen = [item for item, check in checks.items() if self._is_chosen(check)]
        self._config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
        items[:] = sorted(chosen, key=lambda item: checks[item].run_order)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not session.items:
            self._problem("no check was selected", "Widen the profile or the selection.")
        for check in filter(None, map(declared, session.items)):
            if any(check.id == other.id for other in self._run.results):
                self._problem(f"two checks have the id {check.id}", _CORRECT_THE_CHECK)
            self._run.results[check] = CheckResult()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            self._connect()
        except AliquotError as error:
            self._run.problems.append(outcomes.finding_of(error))
        except CheckEnded as ended:
            self._run.problems.append(ended.finding)
        if self._run.problems:
            for result in self._run.results.values():
                result.not_tested(self._run.problems[0])
            pytest.exit("no check could run")
        finished = yield
        self._run.coverage = self._recorder.coverage_to_report(self._run.problems)
        assert self._cluster is not None
        self._run.causes = causes_section(self._cluster, self._run.results)
        return finished

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool:
        check = pyfuncitem.function.declaration
        result = self._run.results[check]
        outcomes.conclude(result, partial(self._run_check, check, pyfuncitem, result))
        if check.best_effort:
            result.excuse()
        if self._cluster:
            self._cluster.uncapped_pods.update(result.evidence.get("uncapped_pods", ()))
        if result.outcome is not Outcome.NOT_APPLICABLE:
            self._stop_if_upgrading(result)
        if result.outcome is Outcome.FAILED:
            pytest.fail(result.message, pytrace=False)
        if result.outcome is Outcome.KNOWN_LIMIT:
            pytest.xfail(result.message)
        if result.outcome is not Outcome.PASSED:
            pytest.skip(f"{result.outcome}: {result.message}")
        return True

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.type is KeyboardInterrupt:
            self._run.problems.append(outcomes.INTERRUPTION)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.outcome != "passed":
            self._problem(f"the checks in {report.nodeid} could not be loaded", _CORRECT_THE_CHECK)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        session.exitstatus = exit_codes.UNKNOWN
        self._clean_up()
        document = self._run.report()
        if self._report_file:
            try:
                report.write(document, self._report_file)
            except OSError as error:
                self._problem(f"cannot write {self._report_file}: {error.strerror}")
                document = self._run.report()
        session.exitstatus = report.EXIT_CODES[document["verdict"]]
        self._summary = summary.render(document)

    def pytest_unconfigure(self) -> None:
        """Print the summary after pytest's own, whose "skipped" would otherwise be the last word."""
        if self._summary:
            print(f"\n{self._summary}")

    def _problem(self, message: str, next_step: str = "") -> None:
        self._run.problems.append(Finding(message, next_step))

    def _is_chosen(self, check: Check) -> bool:
        is_named = any(fnmatchcase(check.id, pattern) for pattern in self._options.checks or ["*"])
        return is_named and self._options.profile.includes(check.profile)

    def _connect(self) -> None:
        spec = self._run.spec = connect.read_spec(self._config)
        self._run.problems += connect.unknown_skips(
            self._options, spec, {each.id for each in self._collected}
        )
        self._options = connect.with_inventory_skips(self._options, spec)
        self._run.skipped = self._options.skips
        if self._run.problems:
            return
        cluster = self._cluster = connect.connect(spec, self._options)
        self._dispatcher = Dispatcher(cluster, self._run.problems)
        self._recorder = ProofRecorder(cluster, self._collected, self._run.results)
        self._bundles = BundleWriter(cluster, self._report_file.parent if self._report_file else None)
        inventory, is_piped = map(self._config.getoption, ("ansible_inventory", "variables_fd"))
        self._shell = Shell(cluster, inventory, is_configured=not is_piped)
        self._run.nodes, self._run.tested = cluster.nodes, cluster.tested
        self._run.passed_over = self._dispatcher.passed_over

    def _run_check(self, check: Check, item: pytest.Function, result: CheckResult) -> None:
        assert self._cluster is not None
        if reason := self._options.skip_reason(check.id):
            result.record(skipped=reason)
            raise NotApplicable(f"skipped: {reason}")
        if reason := check.why_not_applicable(
            self._cluster.spec, self._options.opted_in, self._options.checks
        ):
            raise NotApplicable(reason)
        fixtures = {name: item.funcargs[name] for name in inspect.signature(item.obj).parameters}

        def run_on_node(node: NodeUnderTest, node_result: CheckResult) -> None:
            own = {id(_EACH_NODE): node, id(result): node_result}  # by value, as a fixture has two names
            with (
                self._bundles.watching(check, node_result, node),
                self._recorder.on_node(check, node, node_result),
            ):
                item.obj(**{name: own.get(id(value), value) for name, value in fixtures.items()})

        if check.scope is CheckScope.CLUSTER:
            with self._bundles.watching(check, result), self._recorder.on_cluster(check, result):
                once_recovered(self._cluster, check, result, partial(item.obj, **fixtures))
        else:
            with self._recorder.on_nodes(check, result):
                self._dispatcher.run(check, run_on_node, result)

    def _stop_if_upgrading(self, result: CheckResult) -> None:
        """End the run if site.yml has begun. What was seen before it began still counts."""
        assert self._cluster is not None
        if finding := self._cluster.upgrades.confirm(result):
            self._run.problems.append(finding)
            results = list(self._run.results.values())
            position = next(index for index, each in enumerate(results) if each is result)
            for later in results[position:]:
                later.not_tested(finding)
            pytest.exit("site.yml is changing the cluster")

    def _clean_up(self) -> None:
        if self._cluster is None:
            return
        self._run.swept = self._cluster.workspace.swept
        try:
            try:
                self._run.problems += self._cluster.proofs.close()
            finally:
                self._cluster.workspace.close()
        except (CheckEnded, AliquotError, KeyboardInterrupt) as error:
            cause = str(error) or "interrupted"
            self._problem(
                f"could not clean up: {cause}.", f"Look for leftovers in the namespace {NAMESPACE}."
            )
        finally:
            self._cluster.api.close()

    def _claim_report_file(self) -> None:
        """Remove an earlier run's report, so that a killed run cannot leave a stale verdict."""
        if not (directory := self._config.getoption("report_dir")):
            return
        path = Path(directory).expanduser().absolute() / report.FILE_NAME
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            report.remove_bundles(path.parent)
        except OSError as error:
            self._problem(f"--report-dir: cannot write {path}: {error.strerror}", "Name another folder.")
        else:
            self._report_file = path
