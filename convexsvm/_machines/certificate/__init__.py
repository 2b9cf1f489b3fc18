"""The certificate of a kernel machine, which needs only a problem and a candidate answer."""
