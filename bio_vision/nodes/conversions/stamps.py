"""Conversions between seconds and builtin_interfaces/Time."""

from builtin_interfaces.msg import Time

NS_PER_S = 10**9


def stamp_to_seconds(stamp: Time) -> float:
    # A single integer division round-trips any time with at most nine decimals.
    return (stamp.sec * NS_PER_S + stamp.nanosec) / NS_PER_S


def seconds_to_stamp(time_s: float, origin_ns: int = 0) -> Time:
    sec, nanosec = divmod(origin_ns + round(round(time_s, 9) * NS_PER_S), NS_PER_S)
    return Time(sec=sec, nanosec=nanosec)
