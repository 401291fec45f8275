from torch_geometric_cagcn.apps.cli import main

main()
