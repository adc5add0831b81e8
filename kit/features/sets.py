"""The feature sets of the shipped recipes. Trailing windows are fractions of the bucket, so they suit any duration."""

from dataclasses import replace

from kit.features import book, trade
from kit.features.definition import Feature

WHOLE_AND_HALF = (1, 1 / 2)
SIXTHS = (1, 5 / 6, 4 / 6, 3 / 6, 2 / 6, 1 / 6)

BASELINE = [
    book.wap1_return.over(share=WHOLE_AND_HALF),
    book.wap2_return.over(share=WHOLE_AND_HALF),
    book.wap1.over(share=WHOLE_AND_HALF),
    book.wap_gap.over(share=WHOLE_AND_HALF),
    book.spread1.over(share=WHOLE_AND_HALF),
    book.bid_gap.over(share=WHOLE_AND_HALF),
    book.ask_gap.over(share=WHOLE_AND_HALF),
    book.depth.over(share=WHOLE_AND_HALF),
    book.imbalance.over(share=WHOLE_AND_HALF),
    trade.price_return.over(share=WHOLE_AND_HALF),
    trade.seconds.over(share=WHOLE_AND_HALF),
    trade.size.over(share=WHOLE_AND_HALF),
    trade.orders.over("mean", share=WHOLE_AND_HALF),
]

CLUSTERS = [
    book.wap1.over("sum", "std"),
    book.wap2.over("sum", "std"),
    book.wap3.over("sum", "std"),
    book.wap4.over("sum", "std"),
    book.wap1_return.over(share=SIXTHS),
    book.wap2_return.over(share=SIXTHS),
    book.wap3_return.over(share=SIXTHS),
    book.wap4_return.over(share=SIXTHS),
    book.wap_gap.over("sum", "max"),
    book.spread1.over("sum", "max"),
    book.spread2.over("sum", "max"),
    book.bid_gap.over("sum", "max"),
    book.ask_gap.over("sum", "max"),
    book.gap_difference.over("sum", "max"),
    book.depth.over("sum", "max"),
    book.imbalance.over("sum", "max"),
    trade.price_return.over(share=SIXTHS),
    trade.seconds.over(share=SIXTHS),
    trade.size.over(share=SIXTHS),
    trade.orders.over(share=SIXTHS),
    trade.size.over("max", "min", "iqr"),
    trade.orders.over("max"),
    trade.amount.over("sum", "max", "min"),
    trade.tendency,
    trade.above_mean,
    trade.below_mean,
    trade.uptick,
    trade.downtick,
    trade.squared_price,
    trade.squared_size,
    trade.price_distance,
    trade.size_distance,
    trade.price,
]

FORECAST = [
    book.wap1_return.over("rv", share=(1, 0.5, 0.2, 0.05)),
    book.wap1.over("first", "last", "max", "min"),
    book.spread1.over("mean", "count", share=(1, 0.2)),
    book.spread1.over("last"),
    book.top_depth.over("mean", "last"),
    book.depth.over(share=(1, 0.2, 0.05)),
    book.move,
    book.recent_move,
    book.mid_return,
    book.mid_moved,
    book.wap_gap,
    book.liquidity.over(share=(1, 0.05)),
    book.order_flow.over("sum", "rv"),
    book.thin_side.over("mean", "last"),
    trade.price_return.over("rv", share=(1, 0.8, 0.1)),
    trade.price.over("first", "last", "mean", "max", "min", "tick"),
    trade.seconds,
    trade.size.over("sum", "max"),
    trade.orders.over("sum", "max"),
    trade.root_size,
    trade.move,
    trade.root_move,
    trade.bipower,
    trade.two_step_return,
    trade.moved,
    trade.move_per_order,
    trade.round_lot,
    trade.wait,
    trade.recent,
    trade.recent_return,
    trade.recent_move,
    trade.late_move,
    trade.late_size,
    replace(trade.bar_range, needs=("high", "low")),
]

#: The features that each value of the params key ``features`` selects. docs/features.md lists their series.
FEATURE_SETS: dict[str, list[Feature]] = {
    "baseline": BASELINE,
    "clusters": CLUSTERS,
    "forecast": FORECAST,
    "competition": [*FORECAST, book.quote],
}
