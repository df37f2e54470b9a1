SOURCE := $(dir $(lastword $(MAKEFILE_LIST)))upgrade.c

# The kernel cannot probe Thumb code, which is the ARM compiler's default.
FLAGS := -g -O1 -Wall -Werror $(if $(filter arm armv7,$(ARCH)),-marm)

all: $(OUT)/upgrade_v1 $(OUT)/upgrade_v2

$(OUT)/upgrade_v1: $(SOURCE)
	$(CC) $(FLAGS) -o $@ $<

$(OUT)/upgrade_v2: $(SOURCE)
	$(CC) $(FLAGS) -DV2 -o $@ $<
