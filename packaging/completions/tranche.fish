complete --command tranche --arguments '(tranche __complete (commandline -opc)[2..] (commandline -ct))'
