"""From logs to a validated model."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from rigloop.files import MODEL, REPORT, PathLike, claim
from rigloop.logs import Log, LogKeywords, Sources, read_logs, sources_of, spell_out
from rigloop.logs.formulas import Names, reads_future, split_names
from rigloop.models.conditioning import Conditioning
from rigloop.models.data import FEWEST_ROWS, Data
from rigloop.models.families import FAMILIES
from rigloop.models.layers import activation as find_activation
from rigloop.models.search import Candidate, Tournament, search_all, search_family
from rigloop.models.settings import Settings
from rigloop.system import System
from rigloop.tasks.fit_local import ARMAX, LocalRival, refuse_undetermined
from rigloop.tasks.fit_scores import POOR, Scored, assessed, held_out, require_use
from rigloop.tasks.progress import progress_bar
from rigloop_codegen.errors import CheckError, UserError, suggest

if TYPE_CHECKING:
    from rigloop.plants import PlantSource

AUTO_BUDGET_S = 60.0
SEARCH_SHARE = 0.72  # of the budget; the rest starts the workers, and scores the result
PARALLEL_BUDGET_S = 8.0  # below this, starting workers costs more than they give
VERIFIED_ROWS = 300


@spell_out
def fit(
    logs: Sources,
    inputs: Names = (),
    outputs: Names = (),
    model: str = "auto",
    *,
    plant: "PlantSource | None" = None,
    parameters: Mapping[str, float] | None = None,
    fixed: Names = (),
    budget: float | None = None,
    board: str | None = None,
    rate_hz: float | None = None,
    precision: str = "float",
    history: int | None = None,
    delay: int | None = None,
    feedback: int | None = None,
    noise_order: int | None = None,
    order: int | None = None,
    integrate: bool | None = None,
    layers: Sequence[int] | None = None,
    cells: Sequence[int] | None = None,
    activation: str | None = None,
    degree: int | None = None,
    penalty: float | None = None,
    iterations: int | None = None,
    band_hz: tuple[float, float] | None = None,
    decimate: int = 1,
    jobs: int = -1,
    seed: int = 0,
    output: PathLike | None = None,
    report: PathLike | None = None,
    **log_options: Unpack[LogKeywords],
) -> System:
    """Fits a model of the outputs. `Settings` explains the keywords from `history` to `iterations`.

    `budget` is in seconds, counted as work. With `board`, the result is the best model that runs on it, at
    `rate_hz`.
    With `plant`, it fits that plant's parameters, from `parameters` on and but for the `fixed` ones.
    """
    settings = Settings(
        history,
        delay,
        feedback,
        noise_order,
        order,
        integrate,
        layers,
        cells,
        activation,
        degree,
        penalty,
        iterations,
        seed,
    )
    if plant is not None:
        from rigloop.tasks.fit_plant import fit_plant

        if model != "auto" or settings.given() or budget or board or band_hz or decimate != 1:
            raise UserError(
                "--plant is the model. Leave out --model, its settings, --budget, --board and --band."
            )
        channels = split_names(inputs), split_names(outputs)
        return fit_plant(read_logs(logs, **log_options), plant, *channels, parameters, fixed, output, report)
    if parameters or fixed:
        raise UserError("--set and --fixed are about a known plant. Name it with --plant.")
    _check_settings(model, settings)
    if budget is not None and not budget > 0:
        raise UserError(f"--budget is a positive number of seconds, not {budget}.")
    if jobs == 0:
        raise UserError("--jobs takes a number of workers, or -1 for all cores, and not 0.")
    if rate_hz is not None and board is None:
        raise UserError("--rate is the loop rate on a board. Name the board with --board.")
    if board:
        from rigloop.boards.board import find_board

        find_board(board)  # a wrong name should not wait for the search
    recordings = read_logs(logs, **log_options)
    claim((output, MODEL), (report, REPORT), inputs=sources_of(recordings))
    raw = data = _data(recordings, split_names(inputs), split_names(outputs))
    conditioning = Conditioning.design(band_hz, decimate, raw) if band_hz or decimate != 1 else None
    if conditioning:
        data = conditioning.apply(raw)

    def deployed(system: System) -> System:
        system = conditioning.around(system, raw) if conditioning else system
        return replace(system, calibration=raw.calibration)

    def check(system: System) -> dict[str, Any]:
        from rigloop.tasks.verify import verify

        return verify(
            deployed(system), str(board), rate_hz=rate_hz, precision=precision, max_rows=VERIFIED_ROWS
        ).as_dict()

    def finished(system: System, scored: Scored) -> System:
        system = scored.onto(system, data.warmup_rows + rival.dead_rows(system), decimate)
        info = {**system.info, "provenance": _provenance(recordings, data, settings)}
        if future := [text for text in recordings[0].formulas(system.input_names) if reads_future(text)]:
            reason = f"The model reads future samples ({', '.join(future)}), which a device lacks."
            system = replace(system, not_exportable=reason)
            info["not_exportable"] = reason
        sources = tuple(recordings[0].sources(system.input_names + system.output_names))
        system = deployed(replace(system, info=info, sources=sources))
        if report:
            from rigloop.report.fit import fit_page

            fit_page(system).save(report)
        require_use(system, scored)
        if output:
            system.save(output)
        return system

    refuse_undetermined(raw, model)
    rival = LocalRival(data, model, is_plain=not (board or conditioning))
    if rival.is_only_answer:
        return finished(*rival.result())

    budget = budget or (AUTO_BUDGET_S if model == "auto" else math.inf)
    with progress_bar("Fitting") as progress:
        parallel = model == "auto" and budget >= PARALLEL_BUDGET_S
        tournament = Tournament(data, SEARCH_SHARE * budget, jobs if parallel else 1, progress)
        if model == "auto":
            search_all(tournament, settings.seed)
            if not board:
                tournament.add_ensembles()
        else:
            search_family(tournament, model, settings)
        eligible = _eligible(tournament, model)
        if not eligible:
            raise tournament.workers.failure or UserError(
                "No model stays bounded on these rows. Record for longer."
            )
        if rival.beats(eligible[0].score):
            return finished(*rival.result())
        best = _best_on_board(eligible, check) if board else eligible[0]
        system = tournament.finish(best)
    if not np.isfinite(system.graph.parameter_values).all():
        raise UserError(f"{best.recipe} did not converge. Try another --model, or a larger --penalty.")

    system, scored = assessed(system, tournament, best)
    if rival.corrects(system, scored):
        return finished(*rival.result())
    if board:
        system = replace(system, info={**system.info, "board": check(system)})
    return finished(rival.beside(system, scored, tournament), scored)


def _check_settings(model: str, settings: Settings) -> None:
    if model not in ("auto", ARMAX, *FAMILIES):
        raise UserError(f"There is no model {model!r}. {suggest(model, ['auto', ARMAX, *FAMILIES])}")
    for name in settings.given():
        if model not in FAMILIES or name not in FAMILIES[model].settings.split():
            takers = ", ".join(kind for kind, family in FAMILIES.items() if name in family.settings.split())
            raise UserError(f"--{name.replace('_', '-')} is not a setting of {model}. Use --model {takers}.")
    if model == "nlss" and len(settings.layers or ()) > 1:
        raise UserError("nlss has one hidden layer. Give --layers one width.")
    find_activation(settings.activation or "tanh")


def _data(logs: Sequence[Log], inputs: list[str], outputs: list[str]) -> Data:
    names = inputs + outputs
    if not (inputs and outputs and all(names)):
        raise UserError("--inputs and --outputs each take one name or more, separated by commas.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise UserError(f"{twice[0]!r} is named twice among the inputs and outputs. Name each channel once.")
    data = Data.of(logs, inputs, outputs)
    if (longest := max(len(piece.inputs) for piece in data.pieces)) < FEWEST_ROWS:
        raise UserError(
            f"{logs[0].source} has {longest} rows without a gap; a fit needs {FEWEST_ROWS} or more."
        )
    for name, deviation in zip(outputs, data.output_scale.deviation, strict=True):
        if not deviation:
            raise UserError(f"The output {name!r} is constant, so there is nothing to learn. Leave it out.")
    if not data.input_scale.deviation.any():
        raise UserError(f"Every input is constant ({', '.join(inputs)}). Record with the inputs moving.")
    return data


def _eligible(tournament: Tournament, model: str) -> list[Candidate]:
    """`auto` takes an unbounded model only where no bounded one is of use: the plant is then unstable."""
    ranking = tournament.ranking()
    if model != "auto":
        return [each for each in ranking if each.recipe.kind == model]
    bounded = [each for each in ranking if each.is_bounded]
    if bounded and held_out(tournament, bounded[0]).error < POOR:
        return bounded
    return [each for each in ranking if each.score < 0.1 * POOR] or bounded


def _best_on_board(ranking: Sequence[Candidate], check: Callable[[System], object]) -> Candidate:
    """A candidate that is too large or too slow rules out all costlier ones, so the costs are bisected."""
    left, passed, failure, index = list(ranking), None, None, 0
    while left:
        tried = left.pop(index)
        try:
            check(tried.systems[0])
            passed, left = tried, left[:index]
        except CheckError as error:
            if not error.details:  # the board or its tools failed, and not the model
                raise
            failure = CheckError(f"No model fits the board. Of {tried.recipe}: {error}", error.details)
            if "max_error" not in error.details:
                left = [candidate for candidate in left if candidate.operations < tried.operations]
        cheapest = np.minimum.accumulate([candidate.operations for candidate in left])
        worthwhile = np.flatnonzero(np.diff(cheapest, prepend=np.inf))  # each cheaper than all better ones
        index = int(worthwhile[len(worthwhile) // 2]) if left else 0
    if passed is None:
        raise failure or CheckError("No model fits the board.")
    return passed


def _provenance(logs: Sequence[Log], data: Data, settings: Settings) -> dict[str, Any]:
    return {"logs": sources_of(logs), "rows": data.rows, "seed": settings.seed, "rigloop": version("rigloop")}
