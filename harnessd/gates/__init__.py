"""The gates: one module or package per `[gates.NAME]` table, with the same name.

`loader.Gate` lists what a gate exports.
"""
