"""The service's own table, which lives in the same database as Forkflow's schema."""

from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"

    id: Mapped[int] = mapped_column(primary_key=True)
    item: Mapped[str]
    status: Mapped[str] = mapped_column(default="placed")

    @property
    def workflow_id(self) -> str:
        return f"order-{self.id}"
