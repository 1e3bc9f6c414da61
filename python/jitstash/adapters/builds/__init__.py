"""Stores a C compiler's build as one entry, for the frameworks that run one; see docs/builds.md.

An adapter gives its framework a directory from `place`, and hands the commands of each build in it
to `commands.run`. `setuptools_builds` and `cython_translations` do that for all that use those.
"""
