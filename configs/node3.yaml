# Node 3 of three on this machine. Start each in a terminal of its own:
#
#     latchkey serve --config configs/node3.yaml
#
# The first start waits for all three. From then on, any two serve.
# single.yaml explains every key.

node:
  id: 3                     # The highest id that is up coordinates.
  data_dir: data/three/node3

http:
  listen: 127.0.0.1:7003
peer:
  listen: 127.0.0.1:7103
gossip:
  listen: 127.0.0.1:7203

cluster:                    # The same on every node.
  size: 3
  join: [127.0.0.1:7201, 127.0.0.1:7202, 127.0.0.1:7203]

lock:
  strategy: central         # Save another in two of the three files, and the running cluster switches.
