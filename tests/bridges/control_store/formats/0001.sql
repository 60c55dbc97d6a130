BEGIN TRANSACTION;
CREATE TABLE alarms (
	id TEXT NOT NULL, 
	type TEXT NOT NULL, 
	title TEXT NOT NULL, 
	opened_at DOUBLE NOT NULL, 
	cleared_at DOUBLE, 
	recorded_at DOUBLE NOT NULL, 
	room_id BIGINT, 
	dev_eui TEXT, 
	building_id BIGINT, 
	factory_id TEXT, 
	flow_key TEXT, 
	metric TEXT, 
	acknowledged_at DOUBLE, 
	acknowledged_by BIGINT, 
	trace JSON NOT NULL, 
	clear_trace JSON NOT NULL, 
	CONSTRAINT pk_alarms PRIMARY KEY (id)
);
INSERT INTO "alarms" VALUES('cleared','FACTORY_RISK','Open a window',10.0,20.0,1.79908298285218453405e+09,NULL,NULL,NULL,'factory-a',NULL,NULL,NULL,NULL,'[]','[]');
INSERT INTO "alarms" VALUES('open','VENTILATION_RECOMMEND','Open a window',1000.0,NULL,1.79908298285218453405e+09,12,'a1b2c3d4e5f60001',NULL,NULL,'stale-air',NULL,1.79908298290718722338e+09,7,'[{"value": 1200.0}]','[]');
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE aliases (
	"key" TEXT NOT NULL, 
	metric TEXT NOT NULL, 
	CONSTRAINT pk_aliases PRIMARY KEY ("key")
);
INSERT INTO "aliases" VALUES('carbon_dioxide','co2');
INSERT INTO "aliases" VALUES('no','pm10');
INSERT INTO "aliases" VALUES('<<','co2');
CREATE TABLE brokers (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	building_id BIGINT NOT NULL, 
	server_name TEXT NOT NULL, 
	broker_url TEXT NOT NULL, 
	username TEXT, 
	password TEXT, 
	topic JSON NOT NULL, 
	enabled BOOLEAN NOT NULL, 
	CONSTRAINT uq_brokers_building_id UNIQUE (building_id)
);
INSERT INTO "brokers" VALUES(1,1,'main','tcp://one.invalid','me','${TEST_PASSWORD}','["application/#", "v3/+/devices/+/up", "aegis/+/+"]',1);
INSERT INTO "brokers" VALUES(2,2,'main','ssl://two.invalid',NULL,NULL,'["a/#"]',0);
CREATE TABLE flow_rooms (
	flow_id BIGINT NOT NULL, 
	room_id BIGINT NOT NULL, 
	CONSTRAINT pk_flow_rooms PRIMARY KEY (flow_id, room_id), 
	CONSTRAINT fk_flow_rooms_flow_id FOREIGN KEY(flow_id) REFERENCES flows (id) ON DELETE CASCADE, 
	CONSTRAINT fk_flow_rooms_room_id FOREIGN KEY(room_id) REFERENCES rooms (id) ON DELETE CASCADE
);
INSERT INTO "flow_rooms" VALUES(5,12);
INSERT INTO "flow_rooms" VALUES(5,13);
INSERT INTO "flow_rooms" VALUES(6,13);
CREATE TABLE flows (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	is_template BOOLEAN NOT NULL, 
	"key" TEXT NOT NULL, 
	name TEXT NOT NULL, 
	description TEXT, 
	is_active BOOLEAN NOT NULL, 
	measurement_types JSON NOT NULL, 
	revision BIGINT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	updated_at DOUBLE NOT NULL, 
	graph TEXT NOT NULL, 
	CONSTRAINT uq_flows_is_template_key UNIQUE (is_template, "key")
);
INSERT INTO "flows" VALUES(1,1,'comfort','Comfort','The room has been over 28 °C, under 17 °C or over 70 % humidity for a while.',1,'["TEMPERATURE", "TEMPERATURE", "HUMIDITY"]',1,1.79908298248445105548e+09,1.79908298248445105548e+09,'{"nodes":[{"nodeId":1,"nodeName":"Start","nodeType":"START","nodeConfig":{"nodeType":"START","x":20,"y":200}},{"nodeId":2,"nodeName":"Hot for 15 minutes","nodeType":"DURATION","nodeConfig":{"nodeType":"DURATION","x":260,"y":40,"measurementType":"TEMPERATURE","operator":"GT","unit":"°C","clearThreshold":27.0,"threshold":28.0,"durationSec":900}},{"nodeId":3,"nodeName":"Cold for 15 minutes","nodeType":"DURATION","nodeConfig":{"nodeType":"DURATION","x":260,"y":200,"measurementType":"TEMPERATURE","operator":"LT","unit":"°C","clearThreshold":18.0,"threshold":17.0,"durationSec":900}},{"nodeId":4,"nodeName":"Damp for 30 minutes","nodeType":"DURATION","nodeConfig":{"nodeType":"DURATION","x":260,"y":360,"measurementType":"HUMIDITY","operator":"GT","unit":"%","clearThreshold":65.0,"threshold":70.0,"durationSec":1800}},{"nodeId":5,"nodeName":"Too hot","nodeType":"ALERT","nodeConfig":{"nodeType":"ALERT","x":500,"y":40,"alertTitle":"The room is too hot","alertType":"COMFORT_LIMIT_EXCEEDED","dedupWindowSec":3600}},{"nodeId":6,"nodeName":"Too cold","nodeType":"ALERT","nodeConfig":{"nodeType":"ALERT","x":500,"y":200,"alertTitle":"The room is too cold","alertType":"COMFORT_LIMIT_EXCEEDED","dedupWindowSec":3600}},{"nodeId":7,"nodeName":"Too damp","nodeType":"ALERT","nodeConfig":{"nodeType":"ALERT","x":500,"y":360,"alertTitle":"The room is too damp","alertType":"COMFORT_LIMIT_EXCEEDED","dedupWindowSec":3600}}],"connections":[{"sourceNodeId":1,"targetNodeId":2,"branchType":"TRUE"},{"sourceNodeId":1,"targetNodeId":3,"branchType":"TRUE"},{"sourceNodeId":1,"targetNodeId":4,"branchType":"TRUE"},{"sourceNodeId":2,"targetNodeId":5,"branchType":"TRUE"},{"sourceNodeId":3,"targetNodeId":6,"branchType":"TRUE"},{"sourceNodeId":4,"targetNodeId":7,"branchType":"TRUE"}]}');
INSERT INTO "flows" VALUES(2,1,'door-left-open','Door left open','A door has been open for 10 minutes.',1,'["DOOR"]',1,1.79908298248445105548e+09,1.79908298248445105548e+09,'{"nodes":[{"nodeId":1,"nodeName":"Start","nodeType":"START","nodeConfig":{"nodeType":"START","x":20,"y":40}},{"nodeId":2,"nodeName":"Open for 10 minutes","nodeType":"DURATION","nodeConfig":{"nodeType":"DURATION","x":260,"y":40,"measurementType":"DOOR","operator":"EQ","unit":"open","threshold":1.0,"durationSec":600}},{"nodeId":3,"nodeName":"Ask to close it","nodeType":"ALERT","nodeConfig":{"nodeType":"ALERT","x":500,"y":40,"alertTitle":"A door was left open","alertType":"COMFORT_LIMIT_EXCEEDED","dedupWindowSec":1800}}],"connections":[{"sourceNodeId":1,"targetNodeId":2,"branchType":"TRUE"},{"sourceNodeId":2,"targetNodeId":3,"branchType":"TRUE"}]}');
INSERT INTO "flows" VALUES(3,1,'low-battery','Low battery','A sensor''s battery is under 15 %. Repeats once a day.',1,'["BATTERY"]',1,1.79908298248445105548e+09,1.79908298248445105548e+09,'{"nodes":[{"nodeId":1,"nodeName":"Start","nodeType":"START","nodeConfig":{"nodeType":"START","x":20,"y":40}},{"nodeId":2,"nodeName":"Under 15 %","nodeType":"THRESHOLD","nodeConfig":{"nodeType":"THRESHOLD","x":260,"y":40,"measurementType":"BATTERY","operator":"LT","unit":"%","clearThreshold":30.0,"threshold":15.0}},{"nodeId":3,"nodeName":"Ask for a battery","nodeType":"ALERT","nodeConfig":{"nodeType":"ALERT","x":500,"y":40,"alertTitle":"Replace a sensor''s battery","alertType":"COMFORT_LIMIT_EXCEEDED","dedupWindowSec":86400}}],"connections":[{"sourceNodeId":1,"targetNodeId":2,"branchType":"TRUE"},{"sourceNodeId":2,"targetNodeId":3,"branchType":"TRUE"}]}');
INSERT INTO "flows" VALUES(4,1,'ventilation','Ventilation','CO2 averages over 1000 ppm for 10 minutes, or is over 1500 ppm.',1,'["CO2", "CO2"]',1,1.79908298248445105548e+09,1.79908298248445105548e+09,'{"nodes":[{"nodeId":1,"nodeName":"Start","nodeType":"START","nodeConfig":{"nodeType":"START","x":20,"y":120}},{"nodeId":2,"nodeName":"Stale air","nodeType":"AVERAGE","nodeConfig":{"nodeType":"AVERAGE","x":260,"y":40,"measurementType":"CO2","operator":"GT","unit":"ppm","clearThreshold":900.0,"average":1000.0,"windowSec":600}},{"nodeId":3,"nodeName":"Very stale air","nodeType":"THRESHOLD","nodeConfig":{"nodeType":"THRESHOLD","x":260,"y":200,"measurementType":"CO2","operator":"GT","unit":"ppm","threshold":1500.0}},{"nodeId":4,"nodeName":"Either","nodeType":"OR","nodeConfig":{"nodeType":"OR","x":500,"y":120}},{"nodeId":5,"nodeName":"Ask for air","nodeType":"ALERT","nodeConfig":{"nodeType":"ALERT","x":740,"y":120,"alertTitle":"Open a window","alertType":"VENTILATION_RECOMMEND","dedupWindowSec":1800}}],"connections":[{"sourceNodeId":1,"targetNodeId":2,"branchType":"TRUE"},{"sourceNodeId":1,"targetNodeId":3,"branchType":"TRUE"},{"sourceNodeId":2,"targetNodeId":4,"branchType":"TRUE"},{"sourceNodeId":3,"targetNodeId":4,"branchType":"TRUE"},{"sourceNodeId":4,"targetNodeId":5,"branchType":"TRUE"}]}');
INSERT INTO "flows" VALUES(5,0,'stale-air','Stale air',NULL,1,'["CO2"]',9,1.79908298284281730657e+09,1.79908298284281730657e+09,'{"nodes":[{"nodeId":1,"nodeName":"start","nodeType":"START","nodeConfig":{"nodeType":"START","x":15,"y":210}},{"nodeId":2,"nodeName":"co2 high","nodeType":"THRESHOLD","nodeConfig":{"nodeType":"THRESHOLD","x":220,"y":45,"measurementType":"CO2","operator":"GT","unit":"ppm","threshold":1150.0}},{"nodeId":3,"nodeName":"tell","nodeType":"ALERT","nodeConfig":{"nodeType":"ALERT","x":850,"y":210,"alertTitle":"Open a window","alertType":"VENTILATION_RECOMMEND","dedupWindowSec":1500}}],"connections":[{"sourceNodeId":1,"targetNodeId":2,"branchType":"TRUE"},{"sourceNodeId":2,"targetNodeId":3,"branchType":"TRUE"}]}');
INSERT INTO "flows" VALUES(6,0,'dust','Stale air',NULL,0,'["PM10"]',9,1.79908298284281730657e+09,1.79908298284281730657e+09,'{"nodes":[{"nodeId":1,"nodeName":"start","nodeType":"START","nodeConfig":{"nodeType":"START","x":15,"y":210}},{"nodeId":2,"nodeName":"co2 high","nodeType":"THRESHOLD","nodeConfig":{"nodeType":"THRESHOLD","x":220,"y":45,"measurementType":"PM10","operator":"GT","unit":"ppm","threshold":1150.0}},{"nodeId":3,"nodeName":"tell","nodeType":"ALERT","nodeConfig":{"nodeType":"ALERT","x":850,"y":210,"alertTitle":"Open a window","alertType":"VENTILATION_RECOMMEND","dedupWindowSec":1500}}],"connections":[{"sourceNodeId":1,"targetNodeId":2,"branchType":"TRUE"},{"sourceNodeId":2,"targetNodeId":3,"branchType":"TRUE"}]}');
INSERT INTO "flows" VALUES(7,1,'mine','Stale air','Two
lines',1,'["CO2"]',10,1.7990829828451182842e+09,1.7990829828451182842e+09,'{"nodes":[{"nodeId":1,"nodeName":"start","nodeType":"START","nodeConfig":{"nodeType":"START","x":15,"y":210}},{"nodeId":2,"nodeName":"co2 high","nodeType":"THRESHOLD","nodeConfig":{"nodeType":"THRESHOLD","x":220,"y":45,"measurementType":"CO2","operator":"GT","unit":"ppm","threshold":1150.0}},{"nodeId":3,"nodeName":"tell","nodeType":"ALERT","nodeConfig":{"nodeType":"ALERT","x":850,"y":210,"alertTitle":"Open a window","alertType":"VENTILATION_RECOMMEND","dedupWindowSec":1500}}],"connections":[{"sourceNodeId":1,"targetNodeId":2,"branchType":"TRUE"},{"sourceNodeId":2,"targetNodeId":3,"branchType":"TRUE"}]}');
CREATE TABLE ranges (
	metric TEXT NOT NULL, 
	min DOUBLE, 
	max DOUBLE, 
	CONSTRAINT pk_ranges PRIMARY KEY (metric)
);
INSERT INTO "ranges" VALUES('co2',0.0,1.0e+22);
INSERT INTO "ranges" VALUES('pm25',NULL,NULL);
CREATE TABLE rooms (
	id BIGINT NOT NULL, 
	name TEXT, 
	building_id BIGINT, 
	muted_until DOUBLE, 
	CONSTRAINT pk_rooms PRIMARY KEY (id)
);
INSERT INTO "rooms" VALUES(12,'실험실: #1',1,NULL);
INSERT INTO "rooms" VALUES(13,'null',NULL,32472144000.0);
CREATE TABLE schedules (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	flow_id BIGINT NOT NULL, 
	day_of_week TEXT NOT NULL, 
	start_time TEXT NOT NULL, 
	end_time TEXT NOT NULL, 
	CONSTRAINT fk_schedules_flow_id FOREIGN KEY(flow_id) REFERENCES flows (id) ON DELETE CASCADE
);
INSERT INTO "schedules" VALUES(1,5,'FRIDAY','13:15:00','24:00:00');
CREATE TABLE sensors (
	dev_eui TEXT NOT NULL, 
	room_id BIGINT, 
	ranges JSON, 
	interval_sec DOUBLE, 
	muted_until DOUBLE, 
	building_id BIGINT, 
	context_room_id BIGINT, 
	device_name TEXT, 
	location TEXT, 
	point TEXT, 
	metrics JSON, 
	registered_at DOUBLE, 
	CONSTRAINT pk_sensors PRIMARY KEY (dev_eui), 
	CONSTRAINT fk_sensors_room_id FOREIGN KEY(room_id) REFERENCES rooms (id) ON DELETE SET NULL
);
INSERT INTO "sensors" VALUES('a1b2c3d4e5f60001',12,NULL,NULL,32472144000.0,1,NULL,'air-1','lab','window','["co2"]',1799082982.85014);
INSERT INTO "sensors" VALUES('0000000000000012',12,'{"tvoc": {"min": null, "max": 1e-05}}',600.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "sensors" VALUES('00000000000000b2',NULL,NULL,NULL,NULL,NULL,NULL,'air-1','lab','window','["door"]',1.79908298285014677051e+09);
CREATE TABLE site (
	id INTEGER NOT NULL, 
	revision BIGINT NOT NULL, 
	part_revisions JSON NOT NULL, 
	given_file_digest TEXT, 
	applied_file_digest TEXT, 
	timezone TEXT NOT NULL, 
	factories JSON NOT NULL, 
	CONSTRAINT pk_site PRIMARY KEY (id)
);
INSERT INTO "site" VALUES(1,12,'{"flows": 10, "general": 4, "rooms": 5, "sensors": 7, "brokers": 8, "mutes": 12}',NULL,'3c6c179d3744914eb73b056038068b3de8690de5c3593991fdbbb0b31cd80615','Asia/Seoul','["factory-a"]');
CREATE INDEX ix_alarms_cleared_at ON alarms (cleared_at);
CREATE INDEX ix_alarms_dev_eui_opened_at ON alarms (dev_eui, opened_at);
CREATE INDEX ix_alarms_opened_at ON alarms (opened_at);
CREATE INDEX ix_alarms_recorded_at ON alarms (recorded_at);
CREATE INDEX ix_alarms_room_id_opened_at ON alarms (room_id, opened_at);
CREATE INDEX ix_flows_is_active_id_revision ON flows (is_active, id, revision);
CREATE INDEX ix_flow_rooms_room_id ON flow_rooms (room_id);
CREATE INDEX ix_schedules_flow_id ON schedules (flow_id);
CREATE INDEX ix_sensors_building_id ON sensors (building_id);
CREATE INDEX ix_sensors_context_room_id ON sensors (context_room_id);
CREATE INDEX ix_sensors_room_id ON sensors (room_id);
CREATE INDEX ix_sensors_with_ranges ON sensors (dev_eui) WHERE ranges IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('flows',7);
INSERT INTO "sqlite_sequence" VALUES('brokers',2);
INSERT INTO "sqlite_sequence" VALUES('schedules',1);
COMMIT;
