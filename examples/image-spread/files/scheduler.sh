#!/bin/sh
echo "scheduling on $(uname -n)"
