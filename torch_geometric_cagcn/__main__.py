from torch_geometric_cagcn.cli import main

main()
