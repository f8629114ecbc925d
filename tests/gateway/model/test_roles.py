import asyncio
import json
from unittest.mock import Mock

from harness import Record, Say, Script
from harness.attempt.verdict import decided_outcome
from harness.contract.exchange import Exchange
from harness.contract.frames import RequestHead
from harness.contract.observed import Observed
from harness.gateway.clock import Clock
from harness.gateway.model.gateway import Gateway
from harness.gateway.model.grants import Grant
from harness.gateway.model.money import Budget
from harness.gateway.model.providers import PROVIDERS
from harness.gateway.redact import Redactor


def test_the_partners_grant_closes_once_the_tested_model_has_been_asked(tmp_path):
    answered = []

    class Upstream:
        free = True

        async def answer(self, request, to, clock, record, budget):
            answered.append(request.role)
            record(Exchange(role=request.role, target=request.target))

    grants = {role: Grant(role, PROVIDERS["mistral"].wire, "m", Upstream()) for role in ("tested", "partner")}
    gateway = Gateway(list(grants.values()), Clock(60), Budget(1), Redactor([]), tmp_path / "log")
    body = json.dumps({"model": "m", "messages": []}).encode()

    async def ask_in_turn():
        for role in ("partner", "tested", "partner", "tested"):
            headers = {"authorization": f"Bearer {grants[role].key}"}
            head = RequestHead(method="POST", target="/v1/chat/completions", headers=headers, length=len(body))
            await gateway.handle(head, body, Mock())

    asyncio.run(ask_in_turn())
    assert answered == ["partner", "tested", "tested"]
    assert [refusal.reason for refusal in gateway.refusals] == ["the partner's turn is over"]
    record = Record(script=Script(turns=[Say(text="Hi")]))
    assert decided_outcome(Observed(record=record, traffic=gateway.traffic)).cause == "helper-failed"
