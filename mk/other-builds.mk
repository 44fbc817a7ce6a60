# The three plugins as they come out of another engine build's headers. Each must be refused.

OTHER_HEADER := tests/operator/other_build.h
OTHER_SURICATA := $(addprefix other-builds/suricata/,VERSION PROFILING LAYOUT FLOW THREAD INSTANCE)
OTHER_SPD := $(if $(SPD_UNBUILT),,$(addprefix other-builds/spd/,VERSION LAYOUT))
OTHER_DAQ := $(if $(HAS_DAQ),other-builds/daq/VERSION)

# $(1) is the plugin's flags. The file's name is the difference.
define compile_for_other
$(call say,CC)
mkdir -p $(@D)
$(COMPILE) $(1) -DOTHER_$(notdir $*) -include $(OTHER_HEADER) -fPIC -c $< -o $@
endef

$(OTHER_SURICATA:%=$(BUILD)/obj/%.o): %.o: suricata-capture-scap/build_check.c $(OTHER_HEADER) \
		$(SURICATA_HEADERS_READY) $(BUILD)/suricata-choice
	$(call compile_for_other,$(PLUGIN_FLAGS) -DFOR_SURICATA)

$(OTHER_SPD:%=$(BUILD)/obj/%.o): %.o: snort-preproc-spd/plugin.c $(OTHER_HEADER) $(BUILD)/snort-choice
	$(call compile_for_other,$(SPD_FLAGS) -DFOR_SPD)

$(OTHER_DAQ:%=$(BUILD)/obj/%.o): %.o: daq-scap/module.c $(OTHER_HEADER) $(BUILD)/daq-choice
	$(call compile_for_other,$(DAQ_FLAGS) -DFOR_DAQ)

$(OTHER_SURICATA:%=$(TESTS)/%.so): $(call objects,$(filter-out %/build_check.c,$(PLUGIN_SOURCES)))
$(OTHER_SPD:%=$(TESTS)/%.so): $(call objects,$(filter-out %/plugin.c,$(SPD_SOURCES)))
$(OTHER_DAQ:%=$(TESTS)/%.so): $(call objects,$(filter-out %/module.c,$(DAQ_SOURCES)))

OTHER_BUILDS := $(patsubst %,$(TESTS)/%.so,$(OTHER_SURICATA) $(OTHER_SPD) $(OTHER_DAQ))
$(OTHER_BUILDS): $(TESTS)/%.so: $(BUILD)/obj/%.o $(LIBRARY)
	$(call link_test,-shared $(call link_library,../../../stage/lib))

test-programs: $(OTHER_BUILDS)
