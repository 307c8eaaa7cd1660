"""Simulation studies of whether mixtab is right. Each returns figures; the tests run small versions."""
