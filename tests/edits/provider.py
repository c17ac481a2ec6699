"""The judge: a payment provider with a ledger that the engine knows nothing of. It ignores idempotency keys."""

from dataclasses import dataclass, replace

from tests.edits.programs import Charge


@dataclass
class Payment:
    receipt: str
    charge: Charge
    step: str
    key: str
    refund_key: str | None = None

    @property
    def is_refunded(self):
        return self.refund_key is not None


class Provider:
    def __init__(self):
        self.payments = []
        self.faults = []  # what the engine did wrong

    def charge(self, charge, step, key):
        if self.in_force(charge.item):
            self.faults.append(f"charged twice: {charge.item}")
        if any(payment.key == key for payment in self.payments):
            self.faults.append(f"key used for two payments: {charge.item}")
        self.payments.append(Payment(f"{charge.item}#{len(self.payments)}", replace(charge), step, key))
        return self.payments[-1].receipt

    def refund(self, receipt, key):
        payment = self.payment(receipt)
        if payment.is_refunded:
            self.faults.append(f"refunded twice: {receipt}")
        payment.refund_key = key
        return receipt

    def payment(self, receipt):
        return self.payments[int(receipt.rpartition("#")[2])]

    def in_force(self, item):
        return next((each for each in self.payments if each.charge.item == item and not each.is_refunded), None)

    def with_key(self, key):
        return next((payment for payment in self.payments if key in (payment.key, payment.refund_key)), None)

    def check_receipt(self, item, receipt):
        if self.payment(receipt).charge.item != item:
            self.faults.append(f"another call's result: {item} got {receipt}")

    def check_success(self, receipts):
        self.faults += [f"succeeded on an undone effect: {each}" for each in receipts if self.payment(each).is_refunded]
