"""Random billing programs, and random edits to them. A program is data, which `apps.py` runs."""

from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count

KINDS = ("once", "per", "verified", "opaque")
# The second version renames each charging step and says so with `formerly`. The third doesn't say.
VERSIONS = ("first", "declared", "undeclared")
_BLOCKS = ("parallel", "parallel", "child", "child", "retried child", "saga", "saga", "task")
_LEAVES = ("charge", "charge", "charge", "plain", "plain", "loop", "handled", "impatient", "sleep")


@dataclass
class Charge:
    item: str  # what the provider knows it by. No item may be paid for twice.
    kind: str
    amount: int = 1
    note: str | None = None  # an argument that an edit adds


@dataclass
class Node:
    form: str
    label: str
    charges: list[Charge] = field(default_factory=list)
    blocks: list[list["Node"]] = field(default_factory=list)
    flag: bool = False  # a loop is parallel, a gather fails fast, or a saga's refund doesn't say what it undoes


@dataclass
class Code:
    body: list[Node]
    version: str = VERSIONS[0]

    def blocks(self):
        found = [self.body]
        for block in found:
            found += [inner for node in block for inner in node.blocks]
        return found

    def editable_blocks(self):
        fixed = [node.blocks[0] for node in self.nodes() if node.form == "retried child"]
        return [block for block in self.blocks() if not any(block is each for each in fixed)]

    def nodes(self):
        return [node for block in self.blocks() for node in block]

    def charges(self):
        return [charge for node in self.nodes() for charge in node.charges]


class Author:
    """With `is_careful`, it makes only the edits that the manual calls safe."""

    def __init__(self, random, is_careful):
        self.random, self.is_careful, self._numbers = random, is_careful, count()
        self._kinds = random.sample(["once", "once", "per", "per", "verified"], random.randint(1, 3))
        self.releases = [Code([*self._block(2), self._node("plain", 0)])]
        self.edits = []

    @property
    def code(self):
        return self.releases[-1]

    def edit(self, *, keeps_version=False):
        safe = [self._patch, self._append]
        risky = [self._reorder, self._move, self._argument, self._insert, self._drop, self._patch_charge, self._unwrap]
        if not keeps_version:
            safe, risky = [*safe, self._declare_rename], [*risky, self._rename, self._roll_back]
        edit = self.random.choice(safe if self.is_careful else safe + risky * 2)
        self.edits.append(edit.__name__)
        self.releases.append(deepcopy(self.code))
        edit(self.code)

    def release(self):
        """A copy of the code, to change by hand."""
        self.releases.append(deepcopy(self.code))
        return self.code

    def _label(self, stem):
        return f"{stem}-{next(self._numbers)}"

    def _charge(self, kind=None):
        return Charge(self._label("item"), kind or self.random.choice(self._kinds))

    def _block(self, depth):
        forms = _LEAVES + _BLOCKS if depth else _LEAVES
        return [self._node(self.random.choice(forms), depth) for _ in range(self.random.randint(1, 3))]

    def _node(self, form, depth):
        node = Node(form, self._label("node"), flag=self.random.random() < 0.35)
        if form in ("charge", "handled", "impatient", "saga", "loop"):
            node.charges = [self._charge()]
        if form == "loop":
            # Before a cut, such a call is matched by its place alone. So only a step's result may change that place.
            if not self.is_careful and self.random.random() < 0.3:
                node.charges[0].kind = "opaque"
            node.charges += [self._charge(node.charges[0].kind) for _ in range(self.random.randint(0, 2))]
        if form in _BLOCKS:
            node.blocks = [self._block(depth - 1) for _ in range(2 if form == "parallel" else 1)]
        if form == "saga":
            node.flag &= not self.is_careful
            node.blocks[0].append(self._node("plain", 0))
        if form == "retried child":  # trying again is right only if a failure means that nothing was paid
            node.blocks = [[self._node("plain", 0), self._node("charge", 0)]]
        return node

    def _place(self, code):
        block = self.random.choice([block for block in code.editable_blocks() if block] or [code.body])
        return block, self.random.randrange(len(block) or 1)

    # Safe edits

    def _patch(self, code):
        block, at = self._place(code)
        block.insert(at, Node("patch", self._label("patch"), blocks=[[self._node("plain", 0)], []]))

    def _append(self, code):
        code.body.append(self._node(self.random.choice(["plain", "charge"]), 0))

    def _declare_rename(self, code):
        code.version = "declared" if code.version == "first" else code.version

    # The others

    def _rename(self, code):
        code.version = "undeclared"

    def _roll_back(self, code):
        self.releases[-1] = deepcopy(self.random.choice(self.releases[:-1]))

    def _reorder(self, code):
        self.random.shuffle(
            self.random.choice(code.editable_blocks() + [node.charges for node in code.nodes() if node.charges])
        )

    def _move(self, code):
        block, at = self._place(code)
        block[at : at + 2] = [
            Node(self.random.choice(["child", "task"]), self._label("node"), [], [block[at : at + 2]])
        ]

    def _unwrap(self, code):
        block, at = self._place(code)
        if block and block[at].form in ("child", "task", "parallel"):
            block[at : at + 1] = [node for inner in block[at].blocks for node in inner]

    def _argument(self, code):
        charges = code.charges()
        for charge in self.random.sample(charges, min(len(charges), self.random.choice([1, 9]))):
            if self.random.random() < 0.5:
                charge.amount += 1
            else:
                charge.note = "added"

    def _insert(self, code):
        if loops := [node for node in code.nodes() if node.form == "loop" and node.charges]:
            charges = self.random.choice(loops).charges
            charges.insert(self.random.randint(0, len(charges)), self._charge(charges[0].kind))
        else:
            block, at = self._place(code)
            block.insert(at, self._node("charge", 0))

    def _drop(self, code):
        block, at = self._place(code)
        if block and block[at].form == "loop" and block[at].charges:
            block[at].charges.pop(self.random.randrange(len(block[at].charges)))
        else:
            del block[at : at + 1]

    def _patch_charge(self, code):
        """The new branch takes the same payment in another way."""
        block, at = self._place(code)
        if block and block[at].form == "charge":
            new = deepcopy(block[at])
            new.charges[0].amount += 10
            block[at] = Node("patch", self._label("patch"), blocks=[[new], [block[at]]])
