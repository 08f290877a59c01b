"""Every public feature, timed through the library and the command beside its fastest peer."""
