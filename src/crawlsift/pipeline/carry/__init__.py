"""Carrying decisions and cuts over a change to earlier crawls, where it cannot reach them."""
