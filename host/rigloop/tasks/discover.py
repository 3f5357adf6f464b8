"""From logged positions and forces to equations of motion."""

from collections.abc import Sequence
from typing import Unpack

from threadpoolctl import threadpool_limits

from rigloop.files import MODEL, REPORT, PathLike, claim
from rigloop.logs import LogKeywords, Sources, read_logs, sources_of, spell_out
from rigloop.logs.formulas import Names, split_names
from rigloop.models.lagrangian.discovery import Discovery
from rigloop.models.lagrangian.problem import Problem


@spell_out
def discover(
    logs: Sources,
    positions: Names,
    forces: Names = (),
    *,
    prismatic: Names = (),
    accelerations: Names = (),
    degree: int = 2,
    terms: Sequence[object] = (),
    only_terms: bool = False,
    without: Names = (),
    output: PathLike | None = None,
    inverse: PathLike | None = None,
    report: PathLike | None = None,
    **log_options: Unpack[LogKeywords],
) -> Discovery:
    """Finds a sparse Lagrangian and friction law. An empty entry of `forces` is a passive joint.

    `terms`, as text or SymPy expressions, join the catalogue, or with `only_terms` replace it.
    `without` takes terms or laws out of it.
    `output` and `inverse` are where to save the forward and the inverse dynamics.
    """
    q, pushed, moved, slides, unwanted = map(
        split_names, (positions, forces, accelerations, prismatic, without)
    )
    own = [terms] if isinstance(terms, str) else terms
    problem = Problem(q, pushed, moved, slides, degree, own, only_terms, unwanted)
    recordings = read_logs(logs, **log_options)
    claim((output, MODEL), (inverse, MODEL), (report, REPORT), inputs=sources_of(recordings))
    with threadpool_limits(1):  # threads slow its many small factorisations down
        found = Discovery(recordings, problem)
    if inverse:
        found.inverse.save(inverse)
    if output:
        found.model.save(output)
    if report:
        from rigloop.report.discovery import discovery_page

        discovery_page(found).save(report)
    return found
