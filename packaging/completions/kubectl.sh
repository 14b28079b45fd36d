#!/bin/sh
# kubectl 1.26 and newer runs this to complete "kubectl tranche".
kubectl-tranche __complete "$@"
echo :4 # Its code for "offer no files".
