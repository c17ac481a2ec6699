"""A small billing app whose steps fail on demand and note what they ran."""

import asyncio
from collections import Counter

import forkflow


class Billing:
    def __init__(self, version="v1", rate=10, broken=()):
        self.app = app = forkflow.App(version=version)
        self.broken = dict.fromkeys(broken, ConnectionError)
        self.runs = Counter()
        self.charges = []

        async def attempt(step, customer):
            self.runs[step] += 1
            fault = self.broken.get((step, customer), self.broken.get(step))
            if fault == "hang":
                await asyncio.Event().wait()
            if fault:
                raise fault(f"{step} is down for {customer}")

        @app.step
        async def look_up_usage(customer: str, country: str) -> dict:
            await attempt("look_up_usage", customer)
            return {"customer": customer, "country": country, "units": len(customer)}

        @app.step
        async def generate_invoice(usage: dict) -> dict:
            await attempt("generate_invoice", usage["customer"])
            return {"customer": usage["customer"], "amount": usage["units"] * rate}

        @app.step(once=True)
        async def charge(invoice: dict) -> int:
            self.charges.append((invoice["customer"], invoice["amount"], forkflow.current().idempotency_key))
            await attempt("charge", invoice["customer"])
            return invoice["amount"]

        @app.step
        async def send_receipt(customer: str, amount: int) -> str:
            await attempt("send_receipt", customer)
            return f"{customer} paid {amount}"

        @app.workflow
        async def bill(customer: str, country: str = "US") -> str:
            invoice = await generate_invoice(await look_up_usage(customer, country))
            return await send_receipt(customer, await charge(invoice))

        self.bill, self.generate_invoice = bill, generate_invoice
