# Addresses are data: every task runs on the controller.
head:
  hosts:
    head1: {rack: r1, slot: 1, ports: [{net: admin, address: 10.1.0.1}, {net: fabric, address: 10.2.0.1}]}
cpu:
  hosts:
    cpu1: {rack: r1, slot: 2, ports: [{net: admin, address: 10.1.0.2}, {net: fabric, address: 10.2.0.2}]}
    cpu2: {rack: r1, slot: 3, ports: [{net: admin, address: 10.1.0.3}]}
    cpu3: {rack: r2, slot: 1, ports: [{net: admin, address: 10.1.0.4}, {net: fabric, address: 10.2.0.4}]}
gpu:
  hosts:
    gpu1: {rack: r2, slot: 2, ports: [{net: admin, address: 10.1.0.5}, {net: fabric, address: 10.2.0.5}]}
