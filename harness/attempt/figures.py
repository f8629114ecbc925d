"""Works out a cell's steps, tokens, cost and time from what was observed."""

from collections.abc import Sequence

from harness.attempt.setup import CellSetup
from harness.attempt.verdict import refusals_of
from harness.contract.exchange import Charge, Tokens
from harness.contract.observed import Observed
from harness.contract.results import Attempt, Cell, Helper
from harness.contract.roles import ROLES, RoleInfo


def with_figures(cell: Cell, setup: CellSetup, observed: Observed, number: int, judge: RoleInfo | None = None) -> Cell:
    spec, record, traffic = setup.spec, observed.record, observed.traffic
    charges = traffic.charges
    helpers = []
    for role, model in spec.models.items():
        own = [charge for charge in charges if charge.role == role]
        if own and role != "tested":
            helpers.append(Helper(role=role, model=model.name, tokens=_tokens(own), cost_usd=_cost(own)))
    judging = [charge for judgement in observed.judgements for charge in judgement.charges]
    if judge and observed.judgements:
        helpers.append(Helper(role="judge", model=judge.model, tokens=_tokens(judging), cost_usd=_cost(judging)))
    billed = [charge for charge in charges if ROLES[charge.role].billed]
    reused_replies = sum(charge.reused for charge in charges)
    figures = {
        "steps": traffic.tool_calls if spec.agent else len(record.calls),
        "repairs": sum(len(call.repairs) for call in record.calls),
        "tokens": _tokens([charge for charge in charges if charge.role == "tested"]),
        "cost_usd": _cost(billed),
        "cost_estimated": any(charge.cost_estimated for charge in billed),
        "reused": 0 < reused_replies == traffic.admitted,
        "reused_replies": reused_replies,
        "saved_usd": _total([charge.saved_usd for charge in billed]),
        "seconds": round(observed.seconds, 2),
        "model_seconds": traffic.model_seconds if traffic.admitted else None,
        "refusals": refusals_of(observed),
        "image": setup.image,
        "agent_image": spec.agent.image if spec.agent else None,
        "environment_image": str(spec.environment.image) if spec.environment else None,
        "shared_verifier": observed.after.shared,
        "helpers": helpers,
        "attempts": [*cell.attempts, Attempt.of(number, cell.cause, [*charges, *judging])],
    }
    return cell.model_copy(update=figures)


def _tokens(charges: Sequence[Charge]) -> Tokens:
    return sum((charge.tokens for charge in charges), Tokens())


def _cost(charges: Sequence[Charge]) -> float | None:
    return _total([charge.cost_usd for charge in charges])


def _total(dollars: Sequence[float | None]) -> float | None:
    return None if None in dollars else round(sum(usd or 0.0 for usd in dollars), 10)
