tranche_test(package_test SOURCES package_test.cpp values_test.cpp LIBRARIES test_cluster)
