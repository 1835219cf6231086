"""Stand-ins for add-ons that no package registry offers. They imitate no product, and exist to be broken on purpose.

Those that import `kit` run as pods, from a ConfigMap, so they use the standard library alone.
"""
