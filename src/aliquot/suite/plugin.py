"""The pytest plugin: turns test functions into checks, and a session into a report and an exit code."""

import signal
from collections.abc import Generator
from pathlib import Path

import pytest

from aliquot import exit_codes
from aliquot.errors import AliquotError
from aliquot.suite import connect, report, summary
from aliquot.suite.bench import Bench
from aliquot.suite.declaration import declared
from aliquot.suite.manifests import NAMESPACE
from aliquot.suite.outcomes import Finding, Outcome, Stop, Untested

pytest_addoption = connect.add_options


def pytest_configure(config: pytest.Config) -> None:
    only_lists = ("collectonly", "help", "markers", "showfixtures", "show_fixtures_per_test")
    if not any(config.getoption(name, False) for name in only_lists):
        config.pluginmanager.register(Conformance(config), "aliquot-conformance")


class Conformance:
    """One run against one cluster."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._run = report.Run(config.getoption("cluster"), selection=connect.selection(config))
        self._bench: Bench | None = None
        self._report_file: Path | None = None
        self._summary = ""

    @pytest.fixture
    def bench(self) -> Bench | None:
        """The cluster, and safe ways to put probes on it."""
        return self._bench

    @pytest.fixture
    def finding(self, request: pytest.FixtureRequest) -> Finding:
        """Where this check leaves its evidence and its conclusion."""
        return self._run.findings[request.function.declaration]

    def pytest_sessionstart(self) -> None:
        self._claim_report_file()
        for stopping in (signal.SIGTERM, signal.SIGHUP):  # a cancelled CI job cleans up as after Ctrl-C
            if signal.getsignal(stopping) is signal.SIG_DFL:
                signal.signal(stopping, signal.default_int_handler)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not session.items:
            self._run.problems.append("no check was selected")
        for item in session.items:
            check = declared(item)
            if check is None or any(check.id == other.id for other in self._run.findings):
                self._run.problems.append(f"{item.nodeid} needs @check, with an id of its own")
            else:
                self._run.findings[check] = Finding()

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

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        check, bench = declared(pyfuncitem), self._bench
        assert check is not None
        assert bench is not None
        finding = self._run.findings[check]
        try:
            yield
            if finding.outcome is Outcome.UNTESTED:
                raise Untested("the check ended without a conclusion, which is a bug in the suite")
        except Stop as stop:
            finding.outcome, finding.message = stop.outcome, str(stop)
        except AliquotError as error:
            finding.outcome, finding.message = Outcome.UNTESTED, str(error)
        except BaseException as error:
            cause = "the run was interrupted" if isinstance(error, KeyboardInterrupt) else f"a bug: {error!r}"
            finding.outcome, finding.message = Outcome.UNTESTED, cause
            raise
        try:
            bench.tidy(keep_card=finding.outcome is not Outcome.UNTESTED)
        except (Stop, AliquotError) as error:
            self._run.problems.append(f"could not clean up after {check.id}: {error}")
        _tell_pytest(finding)
        return True

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        check = declared(item)
        if check and self._bench and self._bench.spec.mode not in check.modes:
            finding = self._run.findings[check]
            finding.outcome, finding.message = Outcome.NOT_APPLICABLE, f"the mode is {self._bench.spec.mode}"
            _tell_pytest(finding)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.type is KeyboardInterrupt:
            self._run.problems.append("the run was interrupted")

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

    def _prepare(self) -> None:
        spec = connect.read_spec(self._config)
        self._run.mode, self._run.waived = spec.mode, spec.waive
        self._bench = connect.connect(self._config, spec)
        self._run.nodes, self._run.tested = self._bench.nodes, self._bench.tested

    def _clean_up(self) -> None:
        if self._bench is None:
            return
        try:
            self._bench.workspace.close()
        except (Stop, AliquotError, KeyboardInterrupt) as error:
            self._run.problems.append(
                f"could not clean up: {str(error) or 'interrupted'}. Look in the namespace {NAMESPACE}."
            )
        finally:
            self._bench.cluster.close()

    def _claim_report_file(self) -> None:
        """An earlier run's report goes first, so that a killed run cannot leave a stale verdict."""
        if not (directory := self._config.getoption("report_dir")):
            return
        path = Path(directory).expanduser().absolute() / report.FILE_NAME
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
        except OSError as error:
            self._run.problems.append(f"--report-dir: cannot write {path}: {error.strerror}")
        else:
            self._report_file = path


def _tell_pytest(finding: Finding) -> None:
    if finding.outcome is Outcome.FAILED:
        pytest.fail(finding.message, pytrace=False)
    if finding.outcome is Outcome.KNOWN_LIMIT:
        pytest.xfail(finding.message)
    if finding.outcome is not Outcome.PASSED:
        pytest.skip(f"{finding.outcome}: {finding.message}")
