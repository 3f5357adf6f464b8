"""From logged positions and forces to equations of motion."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from threadpoolctl import threadpool_limits

from rigloop.files import MODEL, REPORT, PathLike, claim
from rigloop.logs import LogKeywords, Sources, read_logs, sources_of, spell_out
from rigloop.logs.formulas import Names, split_names
from rigloop.models.lagrangian.discovery import Discovery
from rigloop.models.lagrangian.problem import Problem
from rigloop_codegen.errors import UserError

if TYPE_CHECKING:
    from rigloop.models.arm.discovery import ArmDiscovery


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
    urdf: PathLike | None = None,
    payload: Sources | None = None,
    export: PathLike | None = None,
    gravity: PathLike | None = None,
    **log_options: Unpack[LogKeywords],
) -> "Discovery | ArmDiscovery":
    """Finds a sparse Lagrangian and friction law. An empty entry of `forces` is a passive joint.

    `terms`, as text or SymPy expressions, join the catalogue, or with `only_terms` replace it.
    `without` takes terms or laws out of it.
    `output` and `inverse` are where to save the forward and the inverse dynamics.

    With `urdf`, a URDF or MJCF file, it identifies that arm. `payload` is a further log with a load on the
    last link. `export` is where to write the file back, and `gravity` where to save gravity compensation.
    """
    q, pushed, moved, slides, unwanted = map(
        split_names, (positions, forces, accelerations, prismatic, without)
    )
    own = [terms] if isinstance(terms, str) else terms
    if urdf:
        if any(moved) or any(slides) or own or only_terms or degree != 2:
            raise UserError(
                "--urdf gives the equations. Leave out --prismatic, --accelerations, --degree and any terms."
            )
        from rigloop.arms.read import DESCRIPTION, check_format, read_arm, write_arm
        from rigloop.models.arm.discovery import ArmDiscovery

        arm = read_arm(urdf)
        if export:
            check_format(arm, export)
        recordings = read_logs(logs, **log_options)
        loaded = [] if payload is None else read_logs(payload, **log_options)
        claim(
            *((path, MODEL) for path in (output, inverse, gravity)),
            (export, DESCRIPTION),
            (report, REPORT),
            inputs=[urdf, *sources_of([*recordings, *loaded])],
        )
        with threadpool_limits(1):
            identified = ArmDiscovery(recordings, arm, q, pushed, loaded, unwanted)
        if export:
            write_arm(identified.arm, export)
        for path, name in ((inverse, "inverse"), (gravity, "gravity"), (output, "model")):
            if path:
                getattr(identified, name).save(path)
        if report:
            from rigloop.report.arm import arm_page

            arm_page(identified).save(report)
        return identified
    if payload is not None or export or gravity:
        raise UserError("--payload, --export and --gravity need the arm's file. Name it with --urdf.")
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
