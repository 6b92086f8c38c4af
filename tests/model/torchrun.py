"""torchrun, on loopback. By itself, it would listen on every address."""

import socket
import sys

from torch.distributed import TCPStore, run

if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    # Within one process, torchrun shares a store that already has its port.
    store = TCPStore("127.0.0.1", port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach())
    run.main(["--master-addr", "127.0.0.1", "--master-port", str(port), *sys.argv[1:]])
