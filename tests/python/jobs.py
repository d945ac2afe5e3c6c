"""The environment for the processes of a distributed job."""

ENVIRONMENT = {
    "GLOO_SOCKET_IFNAME": "lo",
    # PyTorch's store asks the name server about each peer, even 127.0.0.1. With no attempts, nothing is sent.
    "RES_OPTIONS": "attempts:0",
    # Where PyTorch was installed without bytecode, each process would otherwise compile it again.
    "PYTHONDONTWRITEBYTECODE": "",
}
