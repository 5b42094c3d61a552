"""Pure decisions: which stack fits which device, and which run goes next."""
