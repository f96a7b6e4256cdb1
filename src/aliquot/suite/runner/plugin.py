"""The pytest plugin: turns test functions into checks, and a session into a report and an exit code."""

import inspect
import signal
from collections.abc import Generator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import pytest

from aliquot.errors import AliquotError
from aliquot.model import exit_codes
from aliquot.suite import options
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.cluster.shells import Shell
from aliquot.suite.declaration import Check, CheckScope, declared
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.outcomes import CheckEnded, CheckResult, NotApplicable, Outcome
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot.suite.runner import connect, report, summary
from aliquot.suite.runner.bundle import BundleWriter
from aliquot.suite.runner.dispatch import Dispatcher, conclude, once_recovered

pytest_addoption = options.add_options


def pytest_configure(config: pytest.Config) -> None:
    only_lists = ("collectonly", "help", "markers", "showfixtures", "show_fixtures_per_test")
    if not any(config.getoption(name, False) for name in only_lists):
        config.pluginmanager.register(ConformancePlugin(config), "aliquot-conformance")


class ConformancePlugin:
    """One run against one cluster."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._run = report.SuiteRun(config.getoption("cluster"), selection=options.selection(config))
        self._options = options.Options()
        self._subject: ClusterUnderTest | None = None
        self._dispatcher: Dispatcher | None = None
        self._shell: Shell | None = None
        self._bundler: BundleWriter | None = None
        self._report_file: Path | None = None
        self._summary = ""

    @pytest.fixture
    def subject(self) -> ClusterUnderTest | None:
        """The cluster under test."""
        return self._subject

    @pytest.fixture
    def shell(self) -> Shell | None:
        """Runs a script in a pod or on a node."""
        return self._shell

    @pytest.fixture
    def bench(self) -> None:
        """One node, and safe ways to put probes on it. The check is called once with each node's."""

    @pytest.fixture
    def finding(self, request: pytest.FixtureRequest) -> CheckResult:
        """Where this check leaves its evidence and its conclusion."""
        return self._run.findings[request.function.declaration]

    def pytest_sessionstart(self) -> None:
        self._claim_report_file()
        try:
            self._options = options.read_options(self._config)
        except AliquotError as error:
            self._run.problems.append(str(error))
        self._run.profile, self._run.opted_in = self._options.profile, self._options.opted_in
        for stopping in (signal.SIGTERM, signal.SIGHUP):  # a cancelled CI job cleans up as after Ctrl-C
            if signal.getsignal(stopping) is signal.SIG_DFL:
                signal.signal(stopping, signal.default_int_handler)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        checks = {item: check for item in items if (check := declared(item))}
        for item in items:
            if item not in checks:
                self._run.problems.append(f"{item.nodeid} needs @check")
        for pattern in self._options.checks:
            if not any(fnmatchcase(check.id, pattern) for check in checks.values()):
                self._run.problems.append(f"--check {pattern}: no check has such an id")
        chosen = [item for item, check in checks.items() if self._is_chosen(check)]
        self._config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
        items[:] = sorted(chosen, key=lambda item: checks[item].turn)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not session.items:
            self._run.problems.append("no check was selected")
        for check in filter(None, map(declared, session.items)):
            if any(check.id == other.id for other in self._run.findings):
                self._run.problems.append(f"two checks have the id {check.id}")
            self._run.findings[check] = CheckResult()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            self._prepare()
        except AliquotError as error:
            self._run.problems.append(str(error))
        if self._run.problems:
            for finding in self._run.findings.values():
                finding.message = self._run.problems[0]
            pytest.exit("no check could run")
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool:
        check = declared(pyfuncitem)
        assert check is not None
        finding = self._run.findings[check]
        conclude(finding, partial(self._perform, check, pyfuncitem, finding))
        _tell_pytest(finding)
        return True

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.type is KeyboardInterrupt:
            self._run.problems.append(report.INTERRUPTED)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.outcome != "passed":
            self._run.problems.append(f"the checks in {report.nodeid} could not be loaded")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        session.exitstatus = exit_codes.UNKNOWN
        self._clean_up()
        result = self._run.report()
        if self._report_file:
            try:
                report.write(result, self._report_file)
            except OSError as error:
                self._run.problems.append(f"cannot write {self._report_file}: {error.strerror}")
                result = self._run.report()
        session.exitstatus = report.EXIT_CODES[result["verdict"]]
        self._summary = summary.render(result)

    def pytest_unconfigure(self) -> None:
        """Later than pytest's own summary, whose "skipped" would otherwise have the last word."""
        if self._summary:
            print(f"\n{self._summary}")

    def _is_chosen(self, check: Check) -> bool:
        is_named = any(fnmatchcase(check.id, pattern) for pattern in self._options.checks or ["*"])
        return is_named and self._options.profile.includes(check.profile)

    def _prepare(self) -> None:
        spec = self._run.spec = connect.read_spec(self._config)
        if self._run.problems:
            return
        self._subject = connect.connect(spec, self._options)
        self._dispatcher = Dispatcher(self._subject, self._run.problems)
        self._bundler = BundleWriter(self._subject, self._report_file.parent if self._report_file else None)
        self._shell = Shell(self._subject, self._config.getoption("ansible_inventory"))
        self._run.nodes, self._run.tested = self._subject.nodes, self._subject.tested
        self._run.passed_over = self._dispatcher.passed_over

    def _perform(self, check: Check, item: pytest.Function, finding: CheckResult) -> None:
        assert self._subject is not None
        assert self._dispatcher is not None
        bundler = self._bundler
        assert bundler is not None
        if reason := check.why_not_applicable(self._subject.spec, self._options.opted_in):
            raise NotApplicable(reason)
        fixtures = {name: item.funcargs[name] for name in inspect.signature(item.obj).parameters}

        def on_node(bench: NodeUnderTest, found: CheckResult) -> None:
            with bundler.watching(check, found, bench):
                item.obj(**fixtures | {"bench": bench, "finding": found})

        if check.reach is CheckScope.CLUSTER:
            with bundler.watching(check, finding):
                once_recovered(self._subject, check, finding, partial(item.obj, **fixtures))
        else:
            self._dispatcher.run(check, on_node, finding)

    def _clean_up(self) -> None:
        if self._subject is None:
            return
        self._run.swept = self._subject.workspace.swept
        try:
            self._subject.workspace.close()
        except (CheckEnded, AliquotError, KeyboardInterrupt) as error:
            self._run.problems.append(
                f"could not clean up: {str(error) or 'interrupted'}. Look in the namespace {NAMESPACE}."
            )
        finally:
            self._subject.cluster.close()

    def _claim_report_file(self) -> None:
        """An earlier run's report goes first, so that a killed run cannot leave a stale verdict."""
        if not (directory := self._config.getoption("report_dir")):
            return
        path = Path(directory).expanduser().absolute() / report.FILE_NAME
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            report.remove_bundles(path.parent)
        except OSError as error:
            self._run.problems.append(f"--report-dir: cannot write {path}: {error.strerror}")
        else:
            self._report_file = path


def _tell_pytest(finding: CheckResult) -> None:
    if finding.outcome is Outcome.FAILED:
        pytest.fail(finding.message, pytrace=False)
    if finding.outcome is Outcome.KNOWN_LIMIT:
        pytest.xfail(finding.message)
    if finding.outcome is not Outcome.PASSED:
        pytest.skip(f"{finding.outcome}: {finding.message}")
