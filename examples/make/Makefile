# Compiles a model with plain Make, and again whenever a file that it read has changed.
#
#     make -C examples/make MODEL="some folder/model.yaml"
ANECC ?= anecc
ANECCFLAGS ?= --target m3
MODEL ?= ../mlp.yaml

# The first build has no depfile and needs none: model.hwx is missing too.
model.hwx:
	"$(ANECC)" "$(MODEL)" $(ANECCFLAGS) -o $@ --depfile model.d

-include model.d

clean:
	rm -f model.hwx model.d

.PHONY: clean
